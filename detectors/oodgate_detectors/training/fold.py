"""Some rows of a source that may lie on disk, and the Gaussians of several such folds."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from operator import add
from typing import Self, TypeAlias

import numpy as np

from oodgate_detectors.stats.arrays import Array, Floats, Ints, blocks, feature_rows, spread_sample
from oodgate_detectors.stats.gaussians import ClassGaussians, Moments
from oodgate_detectors.stats.rows import Rows

Embed: TypeAlias = Callable[[Array], Floats]

AS_GIVEN: Embed = feature_rows
UNIT_LENGTH: Embed = partial(feature_rows, unit=True)
# Class statistics use every row. Everything else uses a sample of about this size.
MOST_SAMPLED_ROWS = 50_000


class Fold:
    """Some rows of a source. Their moments are computed once, in blocks, and shared by all fits."""

    def __init__(self, source: Rows, members: Ints, class_count: int) -> None:
        self._source, self._members, self._class_count = source, members, class_count
        self._moments: dict[Embed, Moments] = {}
        # Altered copies of the rows, which widen the Gaussians but are never held out.
        self.copies: Fold | None = None
        self.width: int = source.features.shape[1]
        self.counts = np.bincount(source.labels[members], minlength=class_count)

    @classmethod
    def cut(cls, source: Rows, index: Ints, class_count: int) -> list[Self]:
        """Cut the source into one fold for each distinct number in `index`."""
        return [cls(source, np.flatnonzero(index == n), class_count) for n in np.unique(index)]

    @classmethod
    def whole(cls, rows: Rows, class_count: int) -> Self:
        """Make one fold of all these rows, which are also its sample."""
        fold = cls(rows, np.arange(len(rows)), class_count)
        fold.sample = rows
        return fold

    @cached_property
    def sample(self) -> Rows:
        most = MOST_SAMPLED_ROWS * len(self._members) // len(self._source)
        return self._source[self._members[spread_sample(self._source.labels[self._members], most)]]

    def moments(self, embed: Embed) -> Moments:
        def of(rows: Ints) -> Moments:
            features = embed(self._source.features[rows])
            return Moments.of(features, self._source.labels[rows], self._class_count)

        if embed not in self._moments:
            parts = (of(self._members[block]) for block in blocks(len(self._members)))
            self._moments[embed] = reduce(add, parts)
        return self._moments[embed]


def moments_of(folds: Sequence[Fold], embed: Embed) -> Moments:
    return reduce(add, (fold.moments(embed) for fold in folds))


def gaussians_of(folds: Sequence[Fold], embed: Embed) -> ClassGaussians:
    """Fit Gaussians to the folds together, from the rows themselves if there are fewer than d."""
    folds = [*folds, *(fold.copies for fold in folds if fold.copies)]
    if sum(fold.counts.sum() for fold in folds) >= folds[0].width:
        return ClassGaussians.of_moments(moments_of(folds, embed))
    rows = Rows.join([fold.sample for fold in folds])
    return ClassGaussians.of_rows(embed(rows.features), rows.labels)
