"""A set of images with the scores and labels that a gate gives them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from oodgate.datasets.dataset import Dataset
from oodgate.features.extractor import ImageFeatures
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import CalibrationFigures
from oodgate.gate.scorer import Scorer
from oodgate.gate.thresholds import CalibrationSet, Thresholds, is_accepted
from oodgate.options import NumberType
from oodgate.runtime.interface import ImageOutputs
from oodgate_detectors import share
from oodgate_detectors.stats.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class ScoredImages:
    """Each image's score and predicted class. Images that were made in memory have no dataset."""

    scores: Floats
    predicted: Ints
    dataset: Dataset = field(default_factory=lambda: Dataset(Path()))

    @classmethod
    def of(cls, images: ImageFeatures, scorer: Scorer) -> Self:
        return cls(*scorer.predict(images.outputs), images.dataset)

    def accepted(self, thresholds: Floats) -> NDArray[np.bool_]:
        """Say which images are accepted, given each class's threshold."""
        return is_accepted(self.scores, thresholds[self.predicted])

    def margins(self, thresholds: Floats) -> Floats:
        """Return how far each score lies above its label's threshold."""
        return self.scores - thresholds[self.predicted]

    def right(self, labels: list[str]) -> NDArray[np.bool_]:
        """Say which images are given their true label."""
        return np.asarray(self.predicted == self.dataset.classes(labels))

    def calibration(
        self,
        source: Literal["folds", "validation"],
        labels: list[str],
        tpr: float,
        dtype: NumberType,
        *,
        per_class: bool,
        floor: float,
    ) -> tuple[CalibrationSet, CalibrationFigures]:
        """Take thresholds from these images, which must be known ones that were not fitted.

        If a threshold would lie below `floor`, the scores below it are raised to it.
        """
        known = CalibrationSet(self.scores, self.predicted, self.dataset.hashes)
        thresholds = Thresholds(known, len(labels), tpr, per_class=per_class)
        expected, low, high = thresholds.expected_tpr()
        if thresholds.own.min() < floor:
            known = replace(known, scores=np.maximum(self.scores, floor))
            thresholds = Thresholds(known, len(labels), tpr, per_class=per_class)
            kept = share(self.accepted(thresholds.own))
            expected, low, high = np.minimum(kept, (expected, low, high)).tolist()
        return known, CalibrationFigures(
            source=source,
            images=len(self.scores),
            dtype=dtype,
            tpr=tpr,
            threshold=thresholds.shared.threshold(tpr),
            per_class=per_class,
            expected_tpr=expected,
            expected_tpr_interval=(low, high),
            accuracy=float(self.right(labels).mean()),
        )


def accepted_by(gate: Gate, outputs: ImageOutputs) -> NDArray[np.bool_]:
    """Say which images the gate accepts at its own TPR."""
    return ScoredImages(*gate.scorer.predict(outputs)).accepted(gate.thresholds.own)
