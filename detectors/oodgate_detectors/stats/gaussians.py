"""One Gaussian for each class, with a shared covariance, and the moments behind them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.stats.arrays import (
    EPSILON,
    Floats,
    Ints,
    class_means,
    principal_axes,
    spanned_axes,
    squared_distances,
)


@dataclass(frozen=True, eq=False)
class Moments:
    """Class statistics that can be computed in parts.

    Adding the moments of two sets of rows gives the moments of their union.

    Args:
        counts: The (K,) number of rows in each class.
        means: The (K, d) mean of each class.
        scatter: The (d, d) sum of the outer products of the rows, each less its class's mean.
    """

    counts: Ints
    means: Floats
    scatter: Floats

    @classmethod
    def of(cls, rows: Floats, labels: Ints, class_count: int) -> Self:
        """Compute the moments of some rows.

        Args:
            rows: The (n, d) features.
            labels: The (n,) class of each row, from 0 to K - 1.
            class_count: The number of classes, K. Some may have no rows.
        """
        means = class_means(rows, labels, class_count)
        residuals = rows - means[labels]
        return cls(np.bincount(labels, minlength=class_count), means, residuals.T @ residuals)

    def __add__(self, other: Self) -> Self:
        """Merge by Chan, Golub and LeVeque's update, which never subtracts two large sums."""
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, 1)
        step = other.means - self.means
        weights = self.counts * share
        shift = step[weights > 0] * np.sqrt(weights[weights > 0, None])
        scatter = self.scatter + other.scatter + shift.T @ shift
        return type(self)(counts, self.means + step * share[:, None], scatter)


class Projected(NamedTuple):
    """Rows projected onto the covariance's axes.

    Attributes:
        along: The (n, m) coordinates along the axes.
        off: The (n, K) squared distances to the class means in all other directions, or None if the
            axes span the whole space.
    """

    along: Floats
    off: Floats | None


@dataclass(frozen=True, eq=False)
class ClassGaussians:
    """Class sizes and means, with the shared covariance `S` kept as its eigendecomposition.

    `variances` (m,) holds the non-zero eigenvalues and `axes` (d, m) their eigenvectors. This form
    makes it cheap to try any shrinkage `a`, which replaces `S` by `(1 - a) S + a (trace S / d) I`.
    """

    counts: Ints
    means: Floats
    variances: Floats
    axes: Floats

    def __post_init__(self) -> None:
        if self.variances.sum() <= EPSILON * np.vecdot(self.means, self.means).mean():
            raise DetectorError("nothing varies within the classes: add more, different images")

    @classmethod
    def of_rows(cls, rows: Floats, labels: Ints) -> Self:
        counts = np.bincount(labels)
        means = class_means(rows, labels, len(counts))
        return cls(counts, means, *principal_axes(rows - means[labels]))

    @classmethod
    def of_moments(cls, moments: Moments) -> Self:
        covariance = moments.scatter / moments.counts.sum()
        return cls(moments.counts, moments.means, *spanned_axes(covariance, len(covariance)))

    def covariance(self, shrinkage: float) -> Floats:
        spread = self.axes * np.sqrt((1 - shrinkage) * self.variances)
        return spread @ spread.T + self._ridge(shrinkage) * np.eye(len(spread))

    def precision(self, shrinkage: float) -> Floats:
        """The pseudo-inverse of the shrunk covariance."""
        along, off = self._inverse_variances(shrinkage)
        return (self.axes * (along - off)) @ self.axes.T + off * np.eye(len(self.axes))

    def project(self, rows: Floats) -> Projected:
        """Project rows onto the axes, which is the part of `distances` that needs no shrinkage."""
        along = rows @ self.axes
        if self._spans_all:
            return Projected(along, None)
        off = squared_distances(rows, self.means) - squared_distances(along, self._projected_means)
        return Projected(along, np.maximum(off, 0))

    def distances(self, rows: Projected, shrinkage: float) -> Floats:
        """The (n, K) squared Mahalanobis distances, without forming the precision matrix."""
        along, off = self._inverse_variances(shrinkage)
        scales = np.sqrt(along)
        distances = squared_distances(rows.along * scales, self._projected_means * scales)
        return distances if rows.off is None else distances + off * rows.off

    def spread(self, shrinkage: float) -> float:
        """The class means' mean squared distance from their centre, or 1 if there is none."""
        centre = self.project(self.means.mean(axis=0, keepdims=True))
        return float(self.distances(centre, shrinkage).mean() or 1) if len(self.means) > 1 else 1

    @cached_property
    def _projected_means(self) -> Floats:
        return self.means @ self.axes

    @property
    def _spans_all(self) -> bool:
        return len(self.variances) == len(self.axes)

    def _ridge(self, shrinkage: float) -> float:
        return float(shrinkage * self.variances.sum() / len(self.axes))

    def _inverse_variances(self, shrinkage: float) -> tuple[Floats, float]:
        """Return the inverse variance along each axis, and the one for all other directions.

        The second is 0 where the pseudo-inverse drops those directions.
        """
        ridge = self._ridge(shrinkage)
        shrunk = (1 - shrinkage) * self.variances + ridge
        dropped = self._spans_all or ridge <= shrunk.max() * len(self.axes) * EPSILON
        return 1 / shrunk, 0 if dropped else 1 / ridge


def inflation(counts: Ints) -> Floats:
    """How far a fit on classes of these sizes overstates a fresh row's squared distance to each.

    A mean of n rows is itself off by 1/n of the variance, and S is too small by (N - K) / N.
    With two rows a class, a fold's distances would be nearly twice the whole fit's.
    """
    return np.asarray((1 + 1 / counts) * counts.sum() / (counts.sum() - len(counts)))
