"""Every detector, fitted on the same features and measured on the same images."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oodgate.evaluation.figures import DetectorResult, Figure
from oodgate.evaluation.measure import unknown_set
from oodgate.features.extractor import ImageFeatures
from oodgate.fitting.safety import is_underdetermined
from oodgate.fitting.scored_images import ScoredImages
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


def compare_detectors(
    info: GateInfo,
    training_set: TrainingSet,
    training: Training,
    clean: Training,
    known: ImageFeatures,
    unknown: Sequence[ImageFeatures],
) -> Iterator[DetectorResult]:
    """Yield each detector's figures. `training` has degraded copies, and `clean` has none."""
    tpr = info.calibration.tpr
    # No fold is new to a backbone that was trained on it, nor to the rest of its own group.
    seen = info.fit.backbone_saw_images or len(training.folds.one_group_classes)
    calibrates = not seen and training_set.photos.max() + 1 >= rows_needed(tpr)
    size = int(training.counts.sum()), training.class_count, training.width

    def scored(detector: Detector, images: ImageFeatures) -> ScoredImages:
        scores = detector.score_rows(training_set.rows(images.outputs))
        # All classes share one threshold here, so they count as one.
        return ScoredImages(scores, np.zeros(len(scores), np.int64), images.dataset)

    def measure(name: str, kind: type[Detector], note: str = "", **options: Any) -> DetectorResult:
        data = clean if options.get("shrinkage") == 0 else training
        try:
            detector = kind.fit(data, **options)
            familiar, *strange = (scored(detector, images) for images in (known, *unknown))
            # Detectors without a shrinkage of their own may use the one that all share.
            shared = training.shrinkage if kind.learns_from_held_out else None
            sound = calibrates and not is_underdetermined(
                *size, detector.options.get("shrinkage", shared)
            )
            limit = np.array([detector.calibrate(data).threshold(tpr)]) if sound else None
            sets = [unknown_set(each, familiar.scores, limit, by_class=False) for each in strange]
        except DetectorError as error:
            return DetectorResult(
                detector=name, note=str(error) if name in str(error) else f"{name}: {error}"
            )
        kept = None if limit is None else Figure.share_of(familiar.accepted(limit))
        return DetectorResult(detector=name, note=note, tpr=kept, unknown=sets)

    chosen = choose_detector(training)
    for name, kind in DETECTORS.items():
        options = info.detector.options if name == info.detector.name else {}
        result = measure(name, kind, **options)
        yield result
        if kind is chosen:
            yield result.model_copy(update={"detector": "auto", "note": f"chose {name}"})
    if training.shrinkage != 0:
        yield measure("published", MahalanobisPlusPlus, "mahalanobis++, shrinkage 0", shrinkage=0)
