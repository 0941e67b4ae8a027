"""From extracted features to the parts of a gate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oodgate.fitting.scored_images import Evidence
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.judge import Judge
from oodgate.gate.metadata import DetectorOptions, HeadOptions
from oodgate_detectors import Detector, MahalanobisPlusPlus, Training, Weibulls, fit_temperature
from oodgate_detectors.stats.arrays import Floats, Ints, Stored, blocks
from oodgate_detectors.training.training import Split


@dataclass(frozen=True, eq=False)
class Estimate:
    """`strangeness` is the out-of-fold Mahalanobis++ score of the fitted images at `ranked`."""

    judge: Judge
    weibulls: Weibulls
    detector_options: DetectorOptions
    head_options: HeadOptions
    evidence: Evidence
    ranked: Ints
    strangeness: Floats


class _HeldOut(NamedTuple):
    places: Ints
    classes: Ints
    scores: Floats
    own_distances: Floats
    logits: Stored


def estimate(material: TrainingSet, training: Training, detector: Detector) -> Estimate:
    # A detector with a shrinkage sets the gate's too, so that a gate has only one.
    plain = MahalanobisPlusPlus.fit(training, shrinkage=detector.options.get("shrinkage"))
    judge = Judge(plain.metric, None if material.own_head else training.head, detector)
    out_of_fold = _measure(training.out_of_fold, plain)
    held_out = [] if material.backbone_saw_train else [out_of_fold]
    if rows := material.val_rows():
        held_out.append(
            _measure([Split(training, rows[part]) for part in blocks(len(rows))], plain)
        )
    _, classes, _, own_distances, logits = _joined(held_out)

    if material.val:
        evidence = Evidence.of(material.val, material.labels, judge)
        if material.backbone_saw_train:
            # A detector may have learned from these very images.
            evidence = replace(evidence, scores=detector.held_out_scores(training))
    else:
        is_plain = detector.name == plain.name
        scores = out_of_fold.scores if is_plain else detector.held_out_scores(training)
        hashes = material.train.dataset.hashes[out_of_fold.places]
        evidence = Evidence("folds", scores, logits.argmax(axis=1), classes, hashes)
    return Estimate(
        judge,
        Weibulls.fit(np.sqrt(own_distances), classes, logits.argmax(axis=1), training.class_count),
        DetectorOptions(
            name=detector.name,
            options=dict(detector.options),
            shrinkage=plain.options["shrinkage"],
            shrinkage_given=training.shrinkage is not None,
        ),
        HeadOptions(
            kind="backbone" if material.own_head else "discriminant",
            temperature=fit_temperature(logits, classes),
            shrinkage=None if material.own_head else training.head_tuning[0],
        ),
        evidence,
        out_of_fold.places,
        out_of_fold.scores,
    )


def _measure(splits: Sequence[Split], plain: MahalanobisPlusPlus) -> _HeldOut:
    def measure(split: Split) -> _HeldOut:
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
