"""Every detector, fitted on the same features and measured on the same images."""

from collections.abc import Iterator, Sequence
from typing import Any

from oodgate.evaluation.figures import DetectorResult, Figure
from oodgate.evaluation.scored import Scored, unknown_set
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.metadata import GateInfo
from oodgate_detectors import (
    DETECTORS,
    Detector,
    DetectorError,
    MahalanobisPlusPlus,
    Training,
    choose_detector,
    rows_needed,
)


def rivals(
    info: GateInfo,
    material: TrainingSet,
    training: Training,
    known: Scored,
    unknown: Sequence[Scored],
) -> Iterator[DetectorResult]:
    tpr = info.calibration.tpr
    # No fold is new to a backbone that was trained on it, nor to the rest of its own group.
    familiar = info.fit.backbone_saw_images or len(training.folds.one_group_classes)
    calibrates = not familiar and training.counts.sum() >= rows_needed(tpr)

    def measure(name: str, kind: type[Detector], note: str = "", **options: Any) -> DetectorResult:
        try:
            detector = kind.fit(training, **options)
            known_scores, *scores = (
                detector.score_rows(material.rows(each.images.outputs))
                for each in (known, *unknown)
            )
            limit = detector.calibrate(training).threshold(tpr) if calibrates else None
            sets = [
                unknown_set(
                    u.name, u.images, known_scores, s, None if limit is None else s >= limit
                )
                for u, s in zip(unknown, scores, strict=True)
            ]
        except DetectorError as error:
            return DetectorResult(
                detector=name, note=str(error) if name in str(error) else f"{name}: {error}"
            )
        kept = None if limit is None else Figure.share_of(known_scores >= limit)
        return DetectorResult(detector=name, note=note, tpr=kept, unknown=sets)

    chosen = choose_detector(training)
    for name, kind in DETECTORS.items():
        options = info.detector.options if name == info.detector.name else {}
        rival = measure(name, kind, **options)
        yield rival
        if kind is chosen:
            yield rival.model_copy(update={"detector": "auto", "note": f"chose {name}"})
    if training.shrinkage != 0:
        yield measure("published", MahalanobisPlusPlus, "mahalanobis++, shrinkage 0", shrinkage=0)
