"""Mahalanobis++ (Müller and Hein, ICML 2025)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oodgate_detectors.arrays import (
    Floats,
    dot_rows,
    labelled_unit_rows,
    squared_distances,
    unit_rows,
)
from oodgate_detectors.gaussians import ClassGaussians


@dataclass(frozen=True, eq=False)
class MahalanobisPlusPlus:
    """The score is `-min_c (u - m_c)' P (u - m_c)`, where `u` is the unit-length feature.

    `class_means` (K, d) holds the `m_c`, and `precision` (d, d) is `P`.
    """

    class_means: Floats
    precision: Floats

    @classmethod
    def fit(cls, features: ArrayLike, labels: ArrayLike, *, shrinkage: float) -> Self:
        """Shrinkage `a` replaces `S` by `(1 - a) S + a (trace S / d) I`; 0 is the paper."""
        gaussians = ClassGaussians.fit(*labelled_unit_rows(features, labels))
        return cls(gaussians.means, gaussians.precision(shrinkage))

    def whiten(self, features: ArrayLike) -> Floats:
        """Map features to the space where the Mahalanobis++ distance is Euclidean."""
        return dot_rows(unit_rows(features, width=len(self.precision)), self._whitening)

    def distances(self, features: ArrayLike) -> Floats:
        """The (n, K) squared distances to the class means."""
        return squared_distances(self.whiten(features), *self._whitened_means)

    def score(self, features: ArrayLike) -> Floats:
        return self.score_distances(self.distances(features))

    @staticmethod
    def score_distances(distances: Floats) -> Floats:
        """The score, for callers that already hold the distances."""
        nearest: Floats = distances.min(axis=1)
        return -nearest

    @cached_property
    def _whitening(self) -> Floats:
        """`W` with `W' W = P`."""
        try:
            root = np.linalg.cholesky(self.precision)
        except np.linalg.LinAlgError:
            # A pseudo-inverse is singular, and needs the slower factorisation.
            values, vectors = np.linalg.eigh(self.precision)
            root = vectors * np.sqrt(np.maximum(values, 0))
        return np.ascontiguousarray(root.T, dtype=np.float64)

    @cached_property
    def _whitened_means(self) -> tuple[Floats, Floats]:
        means = dot_rows(self.class_means, self._whitening)
        return means, np.vecdot(means, means)
