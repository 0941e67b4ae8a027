"""Choosing a detector, and foreseeing how it will do, with no unknown images at hand."""

import numpy as np

from oodgate_detectors.detector import Detector
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.methods.blend import Blend
from oodgate_detectors.methods.mahalanobis import MahalanobisPlusPlus
from oodgate_detectors.training.training import Training
from oodgate_detectors.training.trials import FEWEST_CLASSES, Showing, trials


def choose_detector(training: Training) -> type[Detector]:
    """Return the detector that `auto` stands for: blend, or Mahalanobis++ under four classes.

    The rule is fixed, because a choice by trials on a small set is mostly chance.

    Args:
        training: The known images' features and labels.
    """
    return Blend if training.class_count >= FEWEST_CLASSES else MahalanobisPlusPlus


def foresee(kind: type[Detector], training: Training, **options: object) -> Showing | None:
    """Estimate how a detector will do on unknown classes, by leaving known ones out in turn.

    Args:
        kind: The detector class to try.
        training: The known images' features and labels.
        **options: Options for the detector's `fit`.

    Returns:
        The pooled result, or None if there are too few classes or rows to try this detector.
    """
    showings = []
    try:
        for rest, known, unknown in trials(training):
            score = kind.fit(rest, **options).score_rows
            far = score(rest.far) if rest.far else np.empty(0)
            showings.append(Showing.of(unknown.labels, score(known), score(unknown), far))
    except DetectorError:
        # What is left of small data may be too little for this detector.
        return None
    return Showing.pooled(showings) if showings else None
