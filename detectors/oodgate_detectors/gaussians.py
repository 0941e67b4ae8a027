"""One Gaussian a class with a shared covariance, fitted whole or with folds held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oodgate_detectors.arrays import Floats, Ints, labelled_unit_rows, squared_distances
from oodgate_detectors.errors import DetectorError

EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class ClassGaussians:
    """Class means and the eigendecomposition of S, from which every shrinkage follows cheaply."""

    means: Floats
    variances: Floats
    axes: Floats

    @classmethod
    def fit(cls, rows: Floats, labels: Ints) -> Self:
        classes, positions = np.unique(labels, return_inverse=True)
        means = np.stack([rows[labels == label].mean(axis=0) for label in classes])
        residuals = rows - means[positions]
        if residuals.var(axis=0).sum() < EPSILON:
            raise DetectorError("nothing varies within the classes: add more, different images")
        return cls(means, *_principal_axes(residuals / np.sqrt(len(rows))))

    def _scales(self, shrinkage: float) -> Floats:
        """Inverse standard deviations along the axes; zero where the pseudo-inverse drops one."""
        if not 0 <= shrinkage <= 1:
            raise DetectorError(f"shrinkage must be from 0 to 1, not {shrinkage}")
        width = len(self.axes)
        shrunk = (1 - shrinkage) * self.variances + shrinkage * self.variances.sum() / width
        kept = shrunk > shrunk.max() * width * EPSILON
        return np.where(kept, shrunk, np.inf) ** -0.5

    def precision(self, shrinkage: float) -> Floats:
        whitening = self.axes * self._scales(shrinkage)
        return whitening @ whitening.T

    def distances(self, rows: Floats, shrinkages: Sequence[float]) -> Iterator[Floats]:
        """The (n, K) squared Mahalanobis distances under each shrinkage in turn."""
        turned_rows, turned_means = rows @ self.axes, self.means @ self.axes
        for scales in map(self._scales, shrinkages):
            yield squared_distances(turned_rows * scales, turned_means * scales)


def _principal_axes(residuals: Floats) -> tuple[Floats, Floats]:
    """Variances and axes of `residuals' residuals`, from the smaller of the two Gram matrices."""
    count, width = residuals.shape
    if count >= width:
        variances, axes = np.linalg.eigh(residuals.T @ residuals)
        return np.maximum(variances, 0), axes
    variances, weights = np.linalg.eigh(residuals @ residuals.T)
    spanned = variances > variances.max() * width * EPSILON
    axes = residuals.T @ (weights[:, spanned] / np.sqrt(variances[spanned]))
    # The remaining directions share one variance, so their projector serves in place of a basis.
    remainder = np.eye(width) - axes @ axes.T
    return np.r_[variances[spanned], np.zeros(width)], np.hstack([axes, remainder])


class OutOfFold:
    """Measures each row against Gaussians that were fitted without its fold."""

    def __init__(self, features: ArrayLike, labels: ArrayLike, folds: ArrayLike) -> None:
        self._rows, self.labels = labelled_unit_rows(features, labels)
        held_out = [np.equal(folds, fold) for fold in np.unique(folds)]
        self._class_count = int(self.labels.max()) + 1
        if any(len(np.unique(self.labels[~held])) < self._class_count for held in held_out):
            raise DetectorError("every class needs rows in at least two folds")
        self._fits = [
            (held, ClassGaussians.fit(self._rows[~held], self.labels[~held])) for held in held_out
        ]

    def distances(self, shrinkage: float) -> Floats:
        """The (n, K) squared Mahalanobis++ distances, on the scale of a fit to all rows."""
        distances = np.empty((len(self._rows), self._class_count))
        for held, gaussians in self._fits:
            (raw,) = gaussians.distances(self._rows[held], [shrinkage])
            distances[held] = raw * _inflation(self.labels) / _inflation(self.labels[~held])
        return distances


def _inflation(labels: Ints) -> Floats:
    """How far a fit on these rows overstates a fresh row's squared distance, for each class.

    A mean of n rows is itself off by 1/n of the variance, and S, divided by N, is too small by
    (N - K) / N. With two rows a class, a fold's distances would be nearly twice the gate's.
    """
    sizes = np.bincount(labels)
    return (1 + 1 / sizes) * len(labels) / (len(labels) - len(sizes))
