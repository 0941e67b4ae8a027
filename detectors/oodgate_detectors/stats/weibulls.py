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
    """For each class, a Weibull distribution of the largest distances of its own images.

    Args:
        shape: The (K,) shape parameters.
        scale: The (K,) scale parameters.
        shift: The (K,) distances at which the distributions start.
    """

    shape: Floats
    scale: Floats
    shift: Floats

    @classmethod
    def fit(
        cls, own: Floats, labels: Ints, predicted: Ints, class_count: int, tail: int | None = None
    ) -> Self:
        """Fit each class by maximum likelihood, on its rightly classified rows' largest distances.

        A class with fewer than five such rows uses the distances of all rows.

        Args:
            own: The (n,) distance from each held-out row to its true class.
            labels: The (n,) true class of each row.
            predicted: The (n,) predicted class of each row.
            class_count: The number of classes, K.
            tail: How many of a class's largest distances are used. None takes a quarter of them,
                but from 5 to 20.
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
        """Return the (n, K) CDFs, which are near 1 where a distance is too great for its class.

        Args:
            distances: The (n, K) distance from each row to each class.
        """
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
