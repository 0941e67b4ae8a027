"""Mahalanobis distances to class means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oodgate_detectors.stats.arrays import Floats, dot_rows, feature_rows, squared_distances


@dataclass(frozen=True, eq=False)
class Metric:
    """`d_c = (x - m_c)' P (x - m_c)`, where `x` is the feature, at length one if `unit`.

    `class_means` (K, d) holds the `m_c`, and `precision` (d, d) is `P`.
    """

    class_means: Floats
    precision: Floats
    unit: bool

    def whiten(self, features: Floats) -> Floats:
        """Map features to the space where the distance is Euclidean."""
        return dot_rows(feature_rows(features, unit=self.unit), self._whitening)

    def distances(self, features: Floats) -> Floats:
        """The (n, K) squared distances."""
        return squared_distances(self.whiten(features), self.whitened_means, self._mean_squares)

    @cached_property
    def whitened_means(self) -> Floats:
        return dot_rows(self.class_means, self._whitening)

    @cached_property
    def _mean_squares(self) -> Floats:
        return np.asarray(np.vecdot(self.whitened_means, self.whitened_means))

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
