"""The thresholds that a score is compared with, and the rule that accepts an image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodgate.errors import OodgateError
from oodgate_detectors import Calibration, ClassCalibration, DetectorError
from oodgate_detectors.stats.arrays import Floats, Ints


def is_accepted(scores: Floats | float, thresholds: Floats | float) -> NDArray[np.bool_]:
    """Accept each image whose score reaches the threshold of its predicted class."""
    return np.asarray(scores >= thresholds)


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """The score, predicted class and content hash of each known image behind the threshold."""

    scores: Floats
    classes: Ints
    hashes: NDArray[np.uint64]


class Thresholds:
    """A threshold for each class, which is the same for all unless `per_class` is true.

    The TPR is the share of known images to accept. `own` holds the thresholds at the gate's TPR.
    """

    def __init__(
        self, known: CalibrationSet, class_count: int, tpr: float, *, per_class: bool
    ) -> None:
        self.shared = Calibration(known.scores)
        self._tpr, self._class_count = tpr, class_count
        self._by_class = (
            ClassCalibration(known.scores, known.classes, class_count, tpr) if per_class else None
        )
        self.own = self.at(tpr)

    def calibration_of(self, label: int) -> Calibration:
        """Return the known images' scores that an image with this label is compared with."""
        return self._by_class.classes[label] if self._by_class else self.shared

    def at(self, tpr: float | None) -> Floats:
        """Return each class's threshold at this TPR, or at the gate's own if it is None."""
        if tpr is None:
            return self.own
        try:
            if self._by_class:
                return self._by_class.thresholds(tpr)
            return np.full(self._class_count, self.shared.threshold(tpr))
        except DetectorError as error:
            raise OodgateError(str(error)) from error

    def expected_tpr(self) -> tuple[float, float, float]:
        """Return the TPR to expect on fresh images, and the ends of its 95% interval."""
        return (self._by_class or self.shared).expected_tpr(self._tpr)
