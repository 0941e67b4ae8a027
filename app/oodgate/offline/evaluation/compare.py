"""Every detector, fitted on the same features and measured on the same images."""

from collections.abc import Iterator, Sequence
from typing import Any

from oodgate.gate.metadata import GateInfo
from oodgate.offline.evaluation.figures import Figure, Rival
from oodgate.offline.evaluation.scored import Scored, unknown_set
from oodgate.offline.training import Material
from oodgate_detectors import (
    DETECTORS,
    Detector,
    DetectorError,
    MahalanobisPlusPlus,
    Training,
    choose_detector,
)


def rivals(
    info: GateInfo, material: Material, training: Training, known: Scored, unknown: Sequence[Scored]
) -> Iterator[Rival]:
    def measure(name: str, kind: type[Detector], note: str = "", **options: Any) -> Rival:
        try:
            detector = kind.fit(training, **options)
            known_scores, *scores = (
                detector.score_rows(material.rows(each.images.outputs))
                for each in (known, *unknown)
            )
            # No fold is new to a backbone that was trained on it.
            seen = info.fit.backbone_saw_images
            limit = None if seen else detector.calibrate(training).threshold(info.calibration.tpr)
            sets = [
                unknown_set(
                    u.name, u.images, known_scores, s, None if limit is None else s >= limit
                )
                for u, s in zip(unknown, scores, strict=True)
            ]
        except DetectorError as error:
            return Rival(detector=name, note=str(error))
        tpr = None if limit is None else Figure.share_of(known_scores >= limit)
        return Rival(detector=name, note=note, tpr=tpr, unknown=sets)

    chosen = choose_detector(training)
    for name, kind in DETECTORS.items():
        options = info.detector.options if name == info.detector.name else {}
        rival = measure(name, kind, **options)
        yield rival
        if kind is chosen:
            yield rival.model_copy(update={"detector": "auto", "note": f"chose {name}"})
    if training.shrinkage != 0:
        yield measure("published", MahalanobisPlusPlus, "mahalanobis++, shrinkage 0", shrinkage=0)
