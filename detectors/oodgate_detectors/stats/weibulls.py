"""How unusual a distance is for each class, by extreme value theory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.stats.arrays import Floats, Ints

TAIL = 20
SHORTEST_TAIL = 5
LARGEST_SHAPE = 200.0


@dataclass(frozen=True, eq=False)
class Weibulls:
    """For each class a Weibull of the distance to it, with `shape`, `scale` and `shift` (K,)."""

    shape: Floats
    scale: Floats
    shift: Floats

    @classmethod
    def fit(
        cls, own: Floats, labels: Ints, predicted: Ints, class_count: int, tail: int | None = None
    ) -> Self:
        """Fit to the largest distances of held-out rows to their `own` class, if rightly labelled.

        A class with too few right answers borrows the distances of all rows.
        """
        tails = []
        for label in range(class_count):
            right = own[(labels == label) & (predicted == label)]
            sample = np.sort(right if len(right) >= SHORTEST_TAIL else own)
            # In a small class a fixed tail is the whole class, and typical rows would score 0.5.
            tails.append(sample[-(tail or np.clip(len(sample) // 4, SHORTEST_TAIL, TAIL)) :])
        shape, scale = np.array([_fit_weibull(sample) for sample in tails]).T
        # Distances start at zero. A shift up to the tail would tie all nearer rows at CDF 0.
        return cls(shape, scale, np.zeros_like(shape))

    def cdf(self, distances: Floats) -> Floats:
        """(n, K): how sure it is that each distance is too great for its class."""
        with np.errstate(over="ignore"):
            powers = (np.maximum(distances - self.shift, 0) / self.scale) ** self.shape
        return np.asarray(-np.expm1(-powers))


def _fit_weibull(sample: Floats) -> tuple[float, float]:
    """Maximum-likelihood shape and scale, by the root of the profile likelihood's slope."""
    from scipy.optimize import brentq

    largest = sample.max()
    if not largest > 0:
        raise DetectorError("a class's images are all the same: add different images")
    logs = np.log(np.maximum(sample / largest, 1e-12))

    def slope(shape: float) -> float:
        return float(1 / shape + logs.mean() - np.average(logs, weights=np.exp(shape * logs)))

    # Equal distances have no finite optimum.
    shape = LARGEST_SHAPE if slope(LARGEST_SHAPE) >= 0 else brentq(slope, 1e-3, LARGEST_SHAPE)
    return shape, float(largest * np.exp(shape * logs).mean() ** (1 / shape))
