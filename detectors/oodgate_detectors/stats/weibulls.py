"""How unusual a distance is for each class, by extreme value theory."""

from dataclasses import dataclass
from functools import partial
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
    """Return the maximum-likelihood shape and scale, with the shape capped at LARGEST_SHAPE."""
    from scipy.optimize import fmin
    from scipy.stats import weibull_min

    largest = sample.max()
    if not largest > 0:
        raise DetectorError("a class's images are all the same: add different images")
    logs = np.log(np.maximum(sample / largest, 1e-12))
    # Equal distances have no finite optimum, so they keep the cap.
    shape = LARGEST_SHAPE
    if (spread := logs.std()) > 1e-6:
        # A power of a Weibull variable is Weibull too. Standardising the logarithms brings both
        # parameters near 1, where the optimiser's absolute tolerance suits any sample.
        standard = np.exp((logs - logs.mean()) / spread)
        fit = weibull_min.fit(standard, 1, floc=0, scale=1, optimizer=partial(fmin, xtol=1e-6))
        shape = min(shape, float(fit[0] / spread))
    # This is the best scale for the shape, whether or not the shape was capped.
    return shape, float(largest * np.exp(shape * logs).mean() ** (1 / shape))
