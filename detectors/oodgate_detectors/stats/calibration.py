"""Thresholds and p-values from the scores of known rows that the detector was not fitted on."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.stats.arrays import Floats


def _reject_share(tpr: float) -> Fraction:
    if not 0 < tpr < 1:
        raise DetectorError(f"the TPR must lie between 0 and 1, such as 0.95, not {tpr}")
    # Parse the decimal text exactly, because in floats (1 - 0.9) * 10 falls short of 1.
    return 1 - Fraction(str(tpr))


def rows_needed(tpr: float) -> int:
    """Return the fewest calibration scores from which a true positive rate can be promised.

    Args:
        tpr: The share of known images to accept, strictly between 0 and 1.
    """
    return math.ceil(1 / _reject_share(tpr)) - 1


def _tpr_interval(rank: float, count: int) -> tuple[float, float, float]:
    """Return the mean and 95% interval of the TPR at the `rank`-th smallest of `count` scores."""
    from scipy.special import betaincinv

    above = count + 1 - rank
    low, high = betaincinv(above, rank, [0.025, 0.975])
    return float(above / (count + 1)), float(low), float(high)


class Calibration:
    """Thresholds and p-values from the scores of known images.

    A fresh known image reaches the k-th smallest of n scores with probability `1 - k / (n + 1)`.

    Args:
        scores: The finite scores of known images that the detector was not fitted on.
    """

    def __init__(self, scores: ArrayLike) -> None:
        self.scores = np.sort(np.asarray(scores, dtype=np.float64), axis=None)
        if not (len(self.scores) and np.isfinite(self.scores).all()):
            raise DetectorError("calibration needs at least one score, and only finite ones")

    def _rank(self, tpr: float) -> int:
        count = len(self.scores)
        rank = math.floor(_reject_share(tpr) * (count + 1))
        if rank == 0:
            # Round down, so that the TPR that the message suggests is itself possible.
            highest = 10**6 * count // (count + 1) / 10**6
            raise DetectorError(
                f"a TPR of {tpr} needs {rows_needed(tpr)} calibration images; "
                f"with {count} the highest possible is {highest}"
            )
        return rank

    def threshold(self, tpr: float) -> float:
        """Return the lowest score to accept: the k-th smallest, `k = floor((1 - tpr)(n + 1))`.

        Args:
            tpr: The share of known images to accept, strictly between 0 and 1.

        Raises:
            DetectorError: There are too few scores to promise this share.
        """
        return float(self.scores[self._rank(tpr) - 1])

    def p_value(self, score: float) -> float:
        """Return `(1 + k) / (n + 1)`, where k of the n calibration scores are at or below a score.

        Args:
            score: One image's score. A low p-value means that known images seldom score so low.
        """
        return (1 + int(self.scores.searchsorted(score, side="right"))) / (len(self.scores) + 1)

    def expected_tpr(self, tpr: float) -> tuple[float, float, float]:
        """Return the mean and 95% interval of the share of fresh known images that are accepted.

        At the k-th smallest of n scores, that share follows Beta(n + 1 - k, k).

        Args:
            tpr: The share that the threshold is set for.
        """
        return _tpr_interval(self._rank(tpr), len(self.scores))


class ClassCalibration:
    """A calibration for each predicted class, for scores that run lower in some than in others.

    A class with too few scores, whose threshold would rest on its lowest score or on none, borrows
    evenly spaced quantiles of all scores. The fewer it has, the nearer its threshold is to the
    shared one.

    Args:
        scores: The (n,) finite scores of known images that the detector was not fitted on.
        predicted: The (n,) class that was predicted for each of those images.
        class_count: The number of classes, K.
        tpr: The share of known images to accept, which decides how many scores a class needs.
    """

    def __init__(
        self, scores: ArrayLike, predicted: ArrayLike, class_count: int, tpr: float
    ) -> None:
        shared, classes = Calibration(scores).scores, np.asarray(predicted)
        enough = min(math.ceil(2 / _reject_share(tpr)) - 1, len(shared))
        self.classes: list[Calibration] = []
        self._own = [np.asarray(scores)[classes == label] for label in range(class_count)]
        for own in self._own:
            lacking = max(0, enough - len(own))
            ranks = np.arange(1, lacking + 1) * (len(shared) + 1) // (lacking + 1)
            self.classes.append(Calibration(np.r_[own, shared[ranks - 1]]))

    def thresholds(self, tpr: float) -> Floats:
        """Return the (K,) lowest score to accept for each predicted class.

        Args:
            tpr: The share of known images to accept, strictly between 0 and 1.
        """
        # Try the smallest class first, so that an error names a TPR that every class can give.
        min(self.classes, key=lambda calibration: len(calibration.scores)).threshold(tpr)
        return np.array([calibration.threshold(tpr) for calibration in self.classes])

    def expected_tpr(self, tpr: float) -> tuple[float, float, float]:
        """Return the mean and 95% interval of the share of fresh known images that are accepted.

        Borrowed scores say nothing of a class's own share, so only its own scores are counted.

        Args:
            tpr: The share that the thresholds are set for.
        """
        rejected, count = 0.0, sum(map(len, self._own))
        for own, each in zip(self._own, self.classes, strict=True):
            lowest = min(int(np.sum(own <= each.threshold(tpr))), each._rank(tpr))
            rejected += lowest * len(each.scores) / (len(each.scores) + 1)
        return _tpr_interval(rejected * (count + 1) / count, count)
