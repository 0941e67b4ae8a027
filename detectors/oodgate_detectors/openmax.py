"""OpenMax (Bendale and Boult, CVPR 2016), weighting probabilities in place of logits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.arrays import Floats, Ints
from oodgate_detectors.errors import DetectorError

SHORTEST_TAIL = 5
LARGEST_SHAPE = 200.0


@dataclass(frozen=True, eq=False)
class OpenMax:
    """The score is `sum_c p_c (1 - a_c w_c)`: the probability left to the known classes.

    `w_c` is class c's Weibull CDF at the distance to its centroid, with `shape`, `scale` and
    `shift` each (K,). The `alpha` most probable classes have `a = (alpha + 1 - rank) / alpha`,
    the others 0. Unlike the paper's form, it is unchanged by an offset to the logits.
    """

    shape: Floats
    scale: Floats
    shift: Floats
    alpha: int = 10

    @classmethod
    def fit(cls, distances: Floats, labels: Ints, predicted: Ints, *, tail: int = 20) -> Self:
        """Fit on held-out distances (n, K), to the largest among each class's right answers.

        A class with too few right answers borrows the distances of all rows to their own class.
        """
        own = distances[np.arange(len(labels)), labels]
        tails = []
        for label in range(distances.shape[1]):
            right = own[(labels == label) & (predicted == label)]
            sample = np.sort(right if len(right) >= SHORTEST_TAIL else own)
            # In a small class a fixed tail is the whole class, and typical rows would score 0.5.
            tails.append(sample[-min(tail, max(SHORTEST_TAIL, len(sample) // 4)) :])
        shape, scale = np.array([_fit_weibull(sample) for sample in tails]).T
        # Distances start at zero. A shift up to the tail would tie all nearer rows at CDF 0.
        return cls(shape, scale, np.zeros_like(shape))

    def score(self, distances: Floats, probabilities: Floats) -> Floats:
        """Both arguments are (n, K)."""
        alpha = min(self.alpha, len(self.shape))
        top = np.argsort(-probabilities, axis=1, kind="stable")[:, :alpha]
        rows = np.arange(len(top))[:, None]
        scaled = np.maximum(distances[rows, top] - self.shift[top], 0) / self.scale[top]
        with np.errstate(over="ignore"):
            cdf = -np.expm1(-(scaled ** self.shape[top]))
        weights = np.arange(alpha, 0, -1) / alpha
        unknown: Floats = (probabilities[rows, top] * weights * cdf).sum(axis=1)
        return np.maximum(1 - unknown, 0)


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
