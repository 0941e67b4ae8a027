"""The known images' scores that an image is held against."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodgate.errors import OodgateError
from oodgate_detectors import Calibration, ClassCalibration, DetectorError
from oodgate_detectors.stats.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """The score, predicted class and content hash of each image behind the threshold."""

    scores: Floats
    classes: Ints
    hashes: NDArray[np.uint64]


class Thresholds:
    """One calibration for all labels, or one for each."""

    def __init__(
        self, known: CalibrationSet, class_count: int, tpr: float, *, per_class: bool
    ) -> None:
        self.shared = Calibration(known.scores)
        self._tpr, self._class_count = tpr, class_count
        self._by_class = (
            ClassCalibration(known.scores, known.classes, class_count, tpr) if per_class else None
        )

    def of(self, label: int) -> Calibration:
        return self._by_class.classes[label] if self._by_class else self.shared

    def at(self, tpr: float | None = None) -> Floats:
        """The threshold for each label, at the gate's own TPR or at another."""
        tpr = self._tpr if tpr is None else tpr
        try:
            if self._by_class:
                return self._by_class.thresholds(tpr)
            return np.full(self._class_count, self.shared.threshold(tpr))
        except DetectorError as error:
            raise OodgateError(str(error)) from error

    def expected_tpr(self) -> tuple[float, float, float]:
        return (self._by_class or self.shared).expected_tpr(self._tpr)
