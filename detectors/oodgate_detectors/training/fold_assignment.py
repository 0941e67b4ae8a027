"""Folds that keep repeated shots together.

A held-out image whose twin stayed in the fit looks more familiar than a fresh image will, and a
threshold taken from such scores rejects far too much. Two steps prevent that:

1. Near copies always share a fold.
2. Each class is also cut into small clusters of look-alikes. Holding out whole clusters moves any
   images somewhat farther from the fit, but moves shots of a few scenes much farther. Only the
   classes that move that far are folded by cluster, since elsewhere the gate would open too wide.

A cluster holds a dozen images at most. A larger one is not a scene but one of the class's looks,
such as a species, and a fit without all of it would find it as strange as an unrelated image.
"""

from dataclasses import dataclass, replace

import numpy as np

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.stats.arrays import (
    Array,
    Floats,
    Ints,
    blocks,
    feature_rows,
    spread_sample,
    squared_distances,
)
from oodgate_detectors.stats.gaussians import inflation
from oodgate_detectors.stats.rows import Rows
from oodgate_detectors.training.fold import UNIT_LENGTH, Fold, gaussians_of

FOLD_COUNT = 5
# Near copies lie within this share of the class's median squared distance between rows.
NEAR_COPY_SHARE = 0.25
# A group of more rows than this stays whole only if they are much nearer still, as in a video.
MOST_CLUSTER_ROWS, BURST_SHARE = 12, 0.08
# Light shrinkage makes the distance most sensitive to a twin in the fit.
TWIN_SENSITIVE_SHRINKAGE = 0.1
# Clustering is quadratic. A class's further rows join the nearest of its clustered ones.
ANCHORS_IN_ALL = 100_000
ANCHORS_A_CLASS = (100, 2000)
MOST_GROWTH_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Folds:
    """The division of the rows into folds.

    Attributes:
        index: The (n,) fold of each row.
        repeated_share: The share of rows that look like repeated shots and were given no group.
        one_group_classes: The classes whose groups had to be split, since a class needs two folds.
    """

    index: Ints
    repeated_share: float
    one_group_classes: Ints


class _PhotoMeans:
    """The mean feature of each photo's versions, computed on demand so that it needs no memory."""

    def __init__(self, features: Array, photos: Ints) -> None:
        from scipy.sparse import csr_array

        shares = (1 / np.bincount(photos)[photos]).astype(np.result_type(features, np.float32))
        self._features, self._means = (
            features,
            csr_array((shares, (photos, np.arange(len(photos))))),
        )

    def __getitem__(self, photos: Ints) -> Array:
        return np.asarray(self._means[photos] @ self._features)


def assign_folds(
    features: Array, labels: Ints, groups: Ints | None = None, photos: Ints | None = None
) -> Folds:
    """Spread each class over five folds. The same input gives the same folds.

    Args:
        features: The (n, d) features.
        labels: The (n,) class of each row. Every class needs at least two rows.
        groups: An (n,) integer for each row. Rows with the same number share a fold, and a negative
            number means no group.
        photos: An (n,) integer for each row, which is the same for the versions of one photo.
    """
    if photos is None:
        return _assign(features, labels, groups)
    pairs = np.unique(np.column_stack([labels, photos]), axis=0)
    # A class of one photo has to be split, since it needs two folds.
    alone = np.bincount(pairs[:, 0])[labels] < 2
    keys = np.column_stack([labels, np.where(alone, np.arange(len(labels)), photos)])
    _, firsts, photos = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    of_photos = None if groups is None else groups[firsts]
    folds = _assign(_PhotoMeans(features, photos), labels[firsts], of_photos)
    return replace(folds, index=folds.index[photos])


def _assign(features: Array | _PhotoMeans, labels: Ints, groups: Ints | None) -> Folds:
    sizes = np.bincount(labels)
    if sizes.min() < 2:
        raise DetectorError(f"class {sizes.argmin()} has one row, and folds need two")
    random = np.random.default_rng(0)
    in_order = np.split(np.argsort(labels, kind="stable"), sizes.cumsum()[:-1])
    members = [random.permutation(rows) for rows in in_order]
    anchors = int(np.clip(ANCHORS_IN_ALL // len(sizes), *ANCHORS_A_CLASS))
    copies, clusters = zip(*(_group(features, rows, anchors) for rows in members), strict=True)
    by_copy, by_cluster = _deal(members, copies), _deal(members, clusters)
    clustered = _class_growth(features, labels, by_copy, by_cluster) > _growth_limit(len(sizes))
    index = np.where(clustered[labels], by_cluster, by_copy)

    # Past the anchors every row has joined some group, so only they tell of copies.
    copied = np.array([np.mean(np.bincount(of[:anchors])[of[:anchors]] > 1) for of in copies])
    repeated = np.where(clustered, 1, copied)[labels]
    if groups is None:
        return Folds(index, float(repeated.mean()), np.empty(0, np.int64))
    given = _deal_given(groups, labels, index)
    confined = np.array([np.ptp(given[rows]) == 0 for rows in members])
    return Folds(
        np.where(confined[labels], index, given),
        float(np.mean(repeated * (groups < 0))),
        np.flatnonzero(confined),
    )


def _class_growth(
    features: Array | _PhotoMeans, labels: Ints, by_copy: Ints, by_cluster: Ints
) -> Floats:
    """How much farther each class's rows lie from the fit once whole clusters are held out."""
    cells = (labels * FOLD_COUNT + by_copy) * FOLD_COUNT + by_cluster
    chosen = spread_sample(cells, MOST_GROWTH_ROWS)
    rows = Rows.of(features[chosen], labels[chosen])
    labels = rows.labels

    def log_distances(index: Ints) -> Floats:
        nearest, folds = np.empty(len(rows)), Fold.cut(rows, index, int(labels.max()) + 1)
        for number, held in zip(np.unique(index), folds, strict=True):
            fit = gaussians_of([fold for fold in folds if fold is not held], UNIT_LENGTH)
            projected = fit.project(UNIT_LENGTH(rows.features[index == number]))
            distances = fit.distances(projected, TWIN_SENSITIVE_SHRINKAGE)
            nearest[index == number] = (distances / inflation(fit.counts)).min(axis=1)
        return np.log(nearest + 1e-9)

    growth = log_distances(by_cluster[chosen]) - log_distances(by_copy[chosen])
    # One class's own figure is noisy, so the whole set's counts for half.
    own = np.bincount(labels, growth) / np.bincount(labels)
    return np.asarray(np.exp((own + growth.mean()) / 2))


def _growth_limit(class_count: int) -> float:
    """Midway between the growth measured on independent images and on repeated scenes.

    Both are higher with few classes, where a cluster holds a larger part of the covariance.
    """
    return 1.27 * (1 + 0.2 / class_count)


def _group(features: Array | _PhotoMeans, members: Ints, most_anchors: int) -> tuple[Ints, Ints]:
    """Group one class's shuffled rows twice: into near copies, and into small clusters."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    anchors, others = (
        feature_rows(features[members[:most_anchors]], unit=True),
        members[most_anchors:],
    )
    pairs = squareform(squared_distances(anchors, anchors), checks=False)
    copies = fcluster(linkage(pairs, "average"), NEAR_COPY_SHARE * np.median(pairs), "distance")
    clusters = fcluster(linkage(np.sqrt(pairs), "ward"), FOLD_COUNT, "maxclust")
    if min(copies.max(), clusters.max()) == 1:
        # Identical rows cannot stay together: the class must outlast any one fold's absence.
        return np.arange(len(members)), np.arange(len(members))
    copies = _split_large(copies, anchors, BURST_SHARE * np.median(pairs))
    clusters = _split_large(clusters, anchors, BURST_SHARE * np.median(pairs))
    towards = anchors.T.astype(np.float32)
    joined = (
        (features[others[block]].astype(np.float32, copy=False) @ towards).argmax(axis=1)
        for block in blocks(len(others))
    )
    nearest = np.concatenate([np.arange(len(anchors)), *joined])
    return copies[nearest], clusters[nearest]


def _split_large(groups: Ints, rows: Floats, burst_distance: float) -> Ints:
    """Halve each group along Ward's tree until it is small, or as tight as a burst of shots."""
    from scipy.cluster.hierarchy import linkage, to_tree

    groups, distances = groups.copy(), np.sqrt(squared_distances(rows, rows))
    for number in np.flatnonzero(np.bincount(groups) > MOST_CLUSTER_ROWS):
        members = np.flatnonzero(groups == number)
        nodes = [
            to_tree(
                linkage(
                    distances[np.ix_(members, members)][np.triu_indices(len(members), 1)], "ward"
                )
            )
        ]
        while nodes:
            part = members[(node := nodes.pop()).pre_order()]
            # Twice the variance is the mean squared distance between two rows.
            if len(part) > MOST_CLUSTER_ROWS and 2 * rows[part].var(axis=0).sum() > burst_distance:
                nodes += [node.left, node.right]
            else:
                groups[part] = groups.max() + 1
    return groups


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


def _deal_given(groups: Ints, labels: Ints, found: Ints) -> Ints:
    """Give each group, which may span classes, to the fold with least of those classes."""
    folds, loose = found.copy(), groups < 0
    shares = 1 / np.bincount(labels)
    held = np.zeros((FOLD_COUNT, len(shares)))
    np.add.at(held, (found[loose], labels[loose]), shares[labels[loose]])
    totals = np.bincount(found[loose], minlength=FOLD_COUNT)
    order = np.argsort(groups, kind="stable")[loose.sum() :]
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    for rows in sorted(members, key=len, reverse=True):
        classes = labels[rows]
        fold = np.lexsort((totals, held[:, classes] @ shares[classes]))[0]
        folds[rows] = fold
        np.add.at(held[fold], classes, shares[classes])
        totals[fold] += len(rows)
    return folds
