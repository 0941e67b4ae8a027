"""How a gate does on images that it was not fitted on: the source of every threshold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from oodgate.gate.content import CalibrationSet
from oodgate.gate.metadata import CalibrationFigures
from oodgate.options import FloatType
from oodgate_detectors import Calibration, MahalanobisPlusPlus
from oodgate_detectors.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Evidence:
    source: Literal["folds", "validation"]
    distances: Floats
    logits: Floats
    classes: Ints
    hashes: NDArray[np.uint64]

    @cached_property
    def scores(self) -> Floats:
        return MahalanobisPlusPlus.score_distances(self.distances)

    @cached_property
    def predicted(self) -> Ints:
        return np.asarray(self.logits.argmax(axis=1), dtype=np.int64)

    def calibration_set(self) -> CalibrationSet:
        return CalibrationSet(self.scores, self.predicted, self.hashes)

    def figures(self, tpr: float, dtype: FloatType) -> CalibrationFigures:
        calibration = Calibration(self.scores)
        expected, low, high = calibration.expected_tpr(tpr)
        return CalibrationFigures(
            source=self.source,
            images=len(self.scores),
            dtype=dtype,
            tpr=tpr,
            threshold=calibration.threshold(tpr),
            expected_tpr=expected,
            expected_tpr_interval=(low, high),
            accuracy=float(np.mean(self.predicted == self.classes)),
        )
