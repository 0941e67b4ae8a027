"""Choosing a detector, and foreseeing how it will do, with no unknown images at hand."""

import numpy as np

from oodgate_detectors.detector import Detector
from oodgate_detectors.distance_detector import FAR_SLACK, DistanceDetector, choose_shrinkages
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.methods.mahalanobis import MahalanobisPlusPlus
from oodgate_detectors.methods.margin import Contrast, Margin
from oodgate_detectors.training.training import Training
from oodgate_detectors.training.trials import Showing, trials

CANDIDATES: tuple[type[DistanceDetector], ...] = (MahalanobisPlusPlus, Contrast, Margin)


def choose_detector(training: Training) -> type[DistanceDetector]:
    """Return the candidate detector that accepts the fewest rows of left-out classes.

    The candidates are Mahalanobis++, contrast and margin. With fewer than four classes none can be
    left out, and the answer is Mahalanobis++.

    Args:
        training: The known images' features and labels. A candidate that accepts too many of its
            `far` rows is passed over.
    """
    choices = choose_shrinkages(training, CANDIDATES)
    # What Mahalanobis++ itself can accept may be no fault: a flat blue is much like open sea.
    tolerated = choices[0].worst_far + FAR_SLACK
    rates = {
        kind: showing.near
        for kind, (_, showing, _) in zip(CANDIDATES, choices, strict=True)
        if showing and showing.far <= tolerated
    }
    return min(rates, key=rates.__getitem__, default=MahalanobisPlusPlus)


def foresee(kind: type[Detector], training: Training, **options: object) -> Showing | None:
    """Estimate how a detector will do on unknown classes, by leaving known ones out in turn.

    Args:
        kind: The detector class to try.
        training: The known images' features and labels.
        **options: Options for the detector's `fit`.

    Returns:
        The pooled result, or None if there are too few classes or rows to try this detector.
    """
    if issubclass(kind, DistanceDetector):
        (choice,) = choose_shrinkages(training, [kind])
        if options.get("shrinkage") in (None, choice.shrinkage):
            return choice.showing
    showings = []
    try:
        for rest, known, unknown in trials(training):
            score = kind.fit(rest, **options).score_rows
            showings.append(Showing.of(unknown.labels, score(known), score(unknown), np.empty(0)))
    except DetectorError:
        # What is left of small data may be too little for this detector.
        return None
    return Showing.pooled(showings) if showings else None
