"""How a gate does on images that it was not fitted on: the source of every threshold."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from oodgate.features.extractor import Extracted
from oodgate.gate.judge import Judge
from oodgate.gate.metadata import CalibrationFigures
from oodgate.gate.thresholds import CalibrationSet, Thresholds
from oodgate.options import NumberType
from oodgate_detectors.stats.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Evidence:
    source: Literal["folds", "validation"]
    scores: Floats
    predicted: Ints
    classes: Ints
    hashes: NDArray[np.uint64]

    @classmethod
    def of(cls, images: Extracted, labels: list[str], judge: Judge) -> Self:
        scores, predicted = judge.assess(images.outputs)
        return cls("validation", scores, predicted, images.classes(labels), images.dataset.hashes)

    def accepted(self, thresholds: Floats) -> NDArray[np.bool_]:
        return self.scores >= thresholds[self.predicted]

    def calibration_set(self) -> CalibrationSet:
        return CalibrationSet(self.scores, self.predicted, self.hashes)

    def figures(
        self, class_count: int, tpr: float, dtype: NumberType, *, per_class: bool
    ) -> CalibrationFigures:
        thresholds = Thresholds(self.calibration_set(), class_count, tpr, per_class=per_class)
        expected, low, high = thresholds.expected_tpr()
        return CalibrationFigures(
            source=self.source,
            images=len(self.scores),
            dtype=dtype,
            tpr=tpr,
            threshold=thresholds.shared.threshold(tpr),
            per_class=per_class,
            expected_tpr=expected,
            expected_tpr_interval=(low, high),
            accuracy=float(np.mean(self.predicted == self.classes)),
        )
