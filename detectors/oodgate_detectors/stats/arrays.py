"""Checks and linear algebra that the detectors share."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodgate_detectors.errors import DetectorError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
# An array of any number type, which may be memory-mapped.
Array: TypeAlias = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)
BLOCK_ROWS = 4096


def blocks(count: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    """Cut `count` rows into slices. No rows give one empty slice, and so an empty result."""
    return (slice(start, start + size) for start in range(0, max(count, 1), size))


def lengths(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(rows, rows)))


def feature_rows(features: ArrayLike, *, unit: bool = False) -> Floats:
    """Return checked (n, d) features in float64, with each row scaled to length one if `unit`."""
    rows = np.asarray(features, dtype=np.float64)
    if rows.ndim != 2:
        raise DetectorError(f"features must have shape (n, d), not {rows.shape}")
    sizes = lengths(rows)
    if not (np.isfinite(sizes).all() and sizes.all()):
        raise DetectorError("a feature vector is zero or not finite (NaN), so it has no score")
    return rows / sizes[:, None] if unit else rows


def dot_rows(left: Floats, right: Array) -> Floats:
    """Return `left @ right.T`, the dot product of every pair of rows."""
    if len(left) == 1:
        # A matrix product would wake BLAS's threads, which then spin against the backbone's.
        return np.asarray(np.vecdot(left, right))[None]
    return np.asarray(left @ right.T)


def squared_distances(left: Floats, right: Floats, right_squares: Floats | None = None) -> Floats:
    """All (n, m) squared Euclidean distances, from one matrix product."""
    distances = dot_rows(left, right)
    distances *= -2
    distances += np.vecdot(left, left)[:, None]
    distances += np.vecdot(right, right) if right_squares is None else right_squares
    return np.maximum(distances, 0, out=distances)


def cosines(left: Floats, right: Floats) -> Floats:
    """All (n, m) cosines, which are 0 against a zero vector."""
    return dot_rows(left, right) / np.maximum(np.outer(lengths(left), lengths(right)), 1e-300)


def largest(values: Floats, count: int) -> Floats:
    """Each row's `count` largest values, or all that it has, in rising order."""
    count = min(count, values.shape[1])
    return np.sort(np.partition(values, -count, axis=1)[:, -count:], axis=1)


def class_means(rows: Floats, labels: Ints, class_count: int) -> Floats:
    """Return the (K, d) mean of each class, with zeros for a class that has no rows."""
    from scipy.sparse import csr_array

    shares = 1 / np.bincount(labels)[labels]
    members = csr_array((shares, (labels, np.arange(len(rows)))), shape=(class_count, len(rows)))
    return np.asarray(members @ rows)


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Return the mean squares (m,) along the axes that the rows span, and those axes (d, m).

    The largest comes first. The rows are not centred.
    """
    count, width = rows.shape
    # Decompose the smaller of the two Gram matrices.
    squares, vectors = spanned_axes(rows.T @ rows if count >= width else rows @ rows.T, width)
    return squares / count, vectors if count >= width else rows.T @ (vectors / np.sqrt(squares))


def spanned_axes(symmetric: Floats, width: int) -> tuple[Floats, Floats]:
    """The eigenvalues that are more than rounding noise, largest first, and their vectors."""
    with one_thread():
        values, vectors = np.linalg.eigh(symmetric)
    kept = np.flatnonzero(values > values.max() * width * EPSILON)[::-1]
    return values[kept], vectors[:, kept]


def spread_sample(cells: Ints, most: int) -> Ints:
    """Return the sorted positions of a repeatable sample of about `most` rows.

    `cells` gives each row's stratum, such as its class. Each stratum gives the same share of its
    rows, rounded up.
    """
    if len(cells) <= most:
        return np.arange(len(cells))
    order = np.lexsort((np.random.default_rng(0).random(len(cells)), cells))
    _, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
    ranks = np.arange(len(cells)) - np.repeat(starts, sizes)
    return np.sort(order[ranks < np.repeat(sizes * most / len(cells), sizes)])


def one_thread() -> AbstractContextManager[Any]:
    """Return a context that keeps BLAS to one thread, for work that comes in many small steps.

    BLAS's threads wait for each other after each step by spinning. Where the cores are shared, or
    capped by a container, that makes such work twenty times slower. Elsewhere threads gain little.
    """
    limit: AbstractContextManager[Any] = _blas_controller().limit(limits=1, user_api="blas")
    return limit


@cache
def _blas_controller() -> Any:
    # SciPy has a BLAS of its own, which must be loaded to be found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
