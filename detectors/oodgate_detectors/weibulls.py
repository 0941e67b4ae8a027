"""How unusual a distance is for each class, by extreme value theory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.arrays import Floats, Ints
from oodgate_detectors.errors import DetectorError

ALPHA = 10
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

    def doubts(self, distances: Floats, preference: Floats, alpha: int = ALPHA) -> Floats:
        """(n, K): `a_c w_c`, where `w_c` is the CDF at the distance to class c.

        The `alpha` most preferred classes have `a = (alpha + 1 - rank) / alpha`, the others 0.
        """
        alpha = min(alpha, len(self.shape))
        top = np.argsort(-preference, axis=1, kind="stable")[:, :alpha]
        rows = np.arange(len(top))[:, None]
        scaled = np.maximum(distances[rows, top] - self.shift[top], 0) / self.scale[top]
        doubts = np.zeros_like(distances)
        with np.errstate(over="ignore"):
            cdf = -np.expm1(-(scaled ** self.shape[top]))
        doubts[rows, top] = cdf * np.arange(alpha, 0, -1) / alpha
        return doubts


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
