"""Checks and linear algebra that the detectors share."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodgate_detectors.errors import DetectorError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]


def unit_rows(features: ArrayLike, *, width: int | None = None) -> Floats:
    """Scale each row of an (n, d) array to length one, in float64."""
    rows = np.asarray(features, dtype=np.float64)
    if rows.ndim != 2 or width not in (None, rows.shape[1]):
        raise DetectorError(f"features must have shape (n, {width or 'd'}), not {rows.shape}")
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise DetectorError("a feature vector is zero or not finite, so it has no score")
    unit: Floats = rows / lengths
    return unit


def labelled_unit_rows(features: ArrayLike, labels: ArrayLike) -> tuple[Floats, Ints]:
    """Unit-length rows and their labels, which must use every index from 0 to K - 1."""
    rows, indices = unit_rows(features), np.asarray(labels)
    if indices.shape != (len(rows),) or not len(rows):
        raise DetectorError("give at least one feature row, and one label for each row")
    present = np.unique(indices)
    if indices.dtype.kind not in "iu" or not np.array_equal(present, np.arange(len(present))):
        raise DetectorError("labels must be the integers 0 to K - 1, each used at least once")
    return rows, indices.astype(np.int64)


def dot_rows(left: Floats, right: Floats) -> Floats:
    """`left @ right.T`."""
    if len(left) == 1:
        # A matrix product would wake BLAS's threads, which then spin against the backbone's.
        return np.asarray(np.vecdot(left, right))[None]
    return left @ right.T


def squared_distances(left: Floats, right: Floats, right_squares: Floats | None = None) -> Floats:
    """All (n, m) squared Euclidean distances, from one matrix product."""
    if right_squares is None:
        right_squares = np.vecdot(right, right)
    distances: Floats = np.vecdot(left, left)[:, None] - 2 * dot_rows(left, right) + right_squares
    return np.maximum(distances, 0)
