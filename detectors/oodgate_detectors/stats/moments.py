"""Class statistics that stream and merge."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.stats.arrays import Floats, Ints, class_means


@dataclass(frozen=True, eq=False)
class Moments:
    """`counts` (K,), `means` (K, d), and the `scatter` (d, d) of rows about their class's mean.

    The moments of two sets of rows add up to those of their union.
    """

    counts: Ints
    means: Floats
    scatter: Floats

    @classmethod
    def of(cls, rows: Floats, labels: Ints, class_count: int) -> Self:
        means = class_means(rows, labels, class_count)
        residuals = rows - means[labels]
        return cls(np.bincount(labels, minlength=class_count), means, residuals.T @ residuals)

    def __add__(self, other: Self) -> Self:
        """Chan, Golub and LeVeque's update, which subtracts no large sums from one another."""
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, 1)
        step = other.means - self.means
        weights = self.counts * share
        shift = step[weights > 0] * np.sqrt(weights[weights > 0, None])
        scatter = self.scatter + other.scatter + shift.T @ shift
        return type(self)(counts, self.means + step * share[:, None], scatter)
