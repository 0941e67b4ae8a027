"""Fitting the parts of a gate that surround its deciding detector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oodgate.fitting.scored_images import ScoredImages
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.metadata import DetectorOptions, HeadOptions
from oodgate.gate.scorer import Scorer
from oodgate_detectors import (
    Detector,
    MahalanobisPlusPlus,
    Training,
    Weibulls,
    fit_temperature,
    softmax,
)
from oodgate_detectors.stats.arrays import Array, Floats, Ints, blocks
from oodgate_detectors.training.training import HeldOutRows

# A few junk images widen a covariance in just their own direction, and so vouch for one another.
# With nearly none of the covariance left, they stand out again.
RANKING_SHRINKAGE = 0.99


@dataclass(frozen=True, eq=False)
class GateParts:
    """The fitted maths of a gate, and the `held_out` images whose scores set its threshold."""

    scorer: Scorer
    weibulls: Weibulls
    detector_options: DetectorOptions
    head_options: HeadOptions
    held_out: ScoredImages


class _HeldOut(NamedTuple):
    places: Ints
    classes: Ints
    scores: Floats
    own_distances: Floats
    logits: Array


def fit_parts(training_set: TrainingSet, training: Training, detector: Detector) -> GateParts:
    # A detector with a shrinkage sets the gate's too, so that a gate has only one.
    plain = MahalanobisPlusPlus.fit(training, shrinkage=detector.options.get("shrinkage"))
    scorer = Scorer(plain.metric, None if training_set.own_head else training.head, detector)
    out_of_fold = _measure(training.out_of_fold, plain)
    unseen = [] if training_set.backbone_saw_train else [out_of_fold]
    if rows := training_set.val_rows():
        unseen.append(
            _measure([HeldOutRows(training, rows[part]) for part in blocks(len(rows))], plain)
        )
    _, classes, _, own_distances, logits = _joined(unseen)

    folded = training_set.train.dataset.subset(out_of_fold.places)
    held_out = ScoredImages(out_of_fold.scores, out_of_fold.logits.argmax(axis=1), folded)
    if training_set.val:
        held_out = ScoredImages.of(training_set.val, scorer)
    # A detector may have learned from the validation images that stand in for the folds.
    if training.validation or not (training_set.val or detector.name == plain.name):
        held_out = replace(held_out, scores=detector.held_out_scores(training))
    return GateParts(
        scorer,
        Weibulls.fit(np.sqrt(own_distances), classes, logits.argmax(axis=1), training.class_count),
        DetectorOptions(
            name=detector.name,
            options=dict(detector.options),
            shrinkage=plain.options["shrinkage"],
            shrinkage_given=training.shrinkage is not None,
        ),
        HeadOptions(
            kind="backbone" if training_set.own_head else "discriminant",
            temperature=fit_temperature(logits, classes),
            shrinkage=None if training_set.own_head else training.head_tuning[0],
        ),
        held_out,
    )


def second_look(training_set: TrainingSet, training: Training) -> tuple[ScoredImages, Floats]:
    """Score and label each fitted image by the other folds, and give each label's probability."""
    ranker = MahalanobisPlusPlus.fit(training, shrinkage=RANKING_SHRINKAGE)
    places, classes, scores, _, logits = _measure(training.out_of_fold, ranker)
    temperature = fit_temperature(logits, classes)
    confidences = [softmax(logits[rows] / temperature).max(axis=1) for rows in blocks(len(places))]
    scored = ScoredImages(scores, logits.argmax(axis=1), training_set.train.dataset.subset(places))
    return scored, np.concatenate(confidences)


def _measure(splits: Sequence[HeldOutRows], plain: MahalanobisPlusPlus) -> _HeldOut:
    def measure(split: HeldOutRows) -> _HeldOut:
        training, rows = split
        distances = plain.distances_of(split)
        own = distances[np.arange(len(rows)), rows.labels]
        logits = training.logits(rows).astype(np.float32)
        return _HeldOut(rows.index, rows.labels, plain.rule(distances), own, logits)

    joined = _joined(list(map(measure, splits)))
    order = joined.places.argsort()
    return _HeldOut._make(column[order] for column in joined)


def _joined(parts: Sequence[_HeldOut]) -> _HeldOut:
    return parts[0] if len(parts) == 1 else _HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
