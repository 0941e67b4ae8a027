"""The distance to the nearest class, relative to the others."""

from dataclasses import dataclass

import numpy as np

from oodgate_detectors.distance_detector import DistanceDetector
from oodgate_detectors.stats.arrays import EPSILON, Floats


@dataclass(frozen=True, eq=False)
class Contrast(DistanceDetector):
    """`-min d_c` over the mean of the other `d_c`, which are Mahalanobis++'s distances."""

    name = "contrast"
    compares_classes = True

    @staticmethod
    def rule(distances: Floats) -> Floats:
        return np.asarray(-ratios(distances).min(axis=1))


def ratios(distances: Floats) -> Floats:
    """Each of (n, K) distances over the mean of the others in its row."""
    others = (distances.sum(axis=1, keepdims=True) - distances) / (distances.shape[1] - 1)
    return np.asarray(distances / np.maximum(others, EPSILON))
