"""Folds that keep repeated shots together.

A held-out image whose twin stayed in the fit looks more familiar than a fresh image will, and a
threshold taken from such scores rejects far too much. Two steps prevent that:

1. Near copies always share a fold.
2. Each class is also cut into five clusters of look-alikes. Holding out whole clusters moves any
   images somewhat farther from the fit, but moves shots of a few scenes much farther. Only the
   classes that move that far are folded by cluster, since elsewhere the gate would open too wide.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodgate_detectors.arrays import Floats, Ints, labelled_unit_rows, squared_distances
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.gaussians import OutOfFold

FOLD_COUNT = 5
# Near copies lie within this share of the class's median squared distance between rows.
NEAR_COPY_SHARE = 0.25
# Light shrinkage makes the distance most sensitive to a twin in the fit.
TWIN_SENSITIVE_SHRINKAGE = 0.1
# Clustering is quadratic; further rows join their nearest clustered row.
MOST_CLUSTERED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Folds:
    """Each row's fold, whether it has a near copy, and which classes were folded by cluster."""

    index: Ints
    has_near_copy: NDArray[np.bool_]
    clustered_classes: Ints


def assign_folds(features: ArrayLike, labels: ArrayLike) -> Folds:
    """Spread each class over five folds. The same input gives the same folds."""
    rows, labels = labelled_unit_rows(features, labels)
    sizes = np.bincount(labels)
    if sizes.min() < 2:
        raise DetectorError(f"class {sizes.argmin()} has one row, and folds need two")
    random = np.random.default_rng(0)
    members = [random.permutation(np.flatnonzero(labels == label)) for label in range(len(sizes))]
    copies, clusters = zip(*(_group(rows[member]) for member in members), strict=True)
    by_copy, by_cluster = _deal(members, copies), _deal(members, clusters)

    def log_distances(folds: Ints) -> Floats:
        nearest = OutOfFold(rows, labels, folds).distances(TWIN_SENSITIVE_SHRINKAGE).min(axis=1)
        return np.asarray(np.log(nearest + 1e-9))

    growth = log_distances(by_cluster) - log_distances(by_copy)
    # One class's own figure is noisy, so the whole set's counts for half.
    class_growth = np.exp((np.bincount(labels, growth) / sizes + growth.mean()) / 2)
    clustered = class_growth > _growth_limit(len(sizes))

    has_near_copy = np.empty(len(rows), dtype=np.bool_)
    for member, groups in zip(members, copies, strict=True):
        has_near_copy[member] = np.bincount(groups)[groups] > 1
    index = np.where(clustered[labels], by_cluster, by_copy)
    return Folds(index, has_near_copy, np.flatnonzero(clustered))


def _growth_limit(class_count: int) -> float:
    """Midway between the growth measured on independent images and on repeated scenes.

    Both are higher with few classes, where a cluster holds a larger part of the covariance.
    """
    return 1.27 * (1 + 0.2 / class_count)


def _group(rows: Floats) -> tuple[Ints, Ints]:
    """Group one class's shuffled rows twice: into near copies, and into five clusters."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    anchors = rows[:MOST_CLUSTERED_ROWS]
    distances = squared_distances(rows, anchors)
    pairs = squareform(distances[: len(anchors)], checks=False)
    copies = fcluster(linkage(pairs, "average"), NEAR_COPY_SHARE * np.median(pairs), "distance")
    clusters = fcluster(linkage(np.sqrt(pairs), "ward"), FOLD_COUNT, "maxclust")
    if min(copies.max(), clusters.max()) == 1:
        # Identical rows cannot stay together: the class must outlast any one fold's absence.
        return np.arange(len(rows)), np.arange(len(rows))
    nearest = np.r_[np.arange(len(anchors)), distances[len(anchors) :].argmin(axis=1)]
    return copies[nearest], clusters[nearest]


def _deal(members: list[Ints], groupings: tuple[Ints, ...]) -> Ints:
    """Give each group, largest first, to the fold with least of its class, then least overall."""
    folds = np.empty(sum(map(len, members)), dtype=np.int64)
    totals = np.zeros(FOLD_COUNT)
    for member, groups in zip(members, groupings, strict=True):
        names, first_rows, sizes = np.unique(groups, return_index=True, return_counts=True)
        counts = np.zeros(FOLD_COUNT)
        # Equal sizes go in the rows' shuffled order, since group numbers follow similarity.
        for group in np.lexsort((first_rows, -sizes)):
            fold = np.lexsort((totals, counts))[0]
            folds[member[groups == names[group]]] = fold
            counts[fold] += sizes[group]
            totals[fold] += sizes[group]
    return folds
