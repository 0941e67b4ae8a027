"""Mahalanobis distances to class means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oodgate_detectors.stats.arrays import Floats, dot_rows, feature_rows, squared_distances


@dataclass(frozen=True, eq=False)
class Metric:
    """The squared Mahalanobis distance to each class mean, `d_c = (x - m_c)' P (x - m_c)`.

    Args:
        class_means: The (K, d) means `m_c`.
        precision: The (d, d) matrix `P`, which is the inverse of the shared covariance.
        unit: Whether `x` is the feature scaled to length one, or the feature as it is.
    """

    class_means: Floats
    precision: Floats
    unit: bool

    def whiten(self, features: Floats) -> Floats:
        """Map features to the space where this distance is Euclidean.

        Args:
            features: The (n, d) features.
        """
        return dot_rows(feature_rows(features, unit=self.unit), self._whitening)

    def distances(self, features: Floats) -> Floats:
        """Return the (n, K) squared distances to the class means.

        Args:
            features: The (n, d) features.
        """
        return squared_distances(self.whiten(features), self.whitened_means, self._mean_squares)

    @cached_property
    def whitened_means(self) -> Floats:
        """The (K, d) class means in the space that `whiten` maps to."""
        return dot_rows(self.class_means, self._whitening)

    @cached_property
    def _mean_squares(self) -> Floats:
        return np.asarray(np.vecdot(self.whitened_means, self.whitened_means))

    @cached_property
    def _whitening(self) -> Floats:
        """A matrix `W` such that `W' W` is the precision matrix."""
        try:
            root = np.linalg.cholesky(self.precision)
        except np.linalg.LinAlgError:
            # A pseudo-inverse is singular, and needs the slower factorisation.
            values, vectors = np.linalg.eigh(self.precision)
            root = vectors * np.sqrt(np.maximum(values, 0))
        return np.ascontiguousarray(root.T, dtype=np.float64)
