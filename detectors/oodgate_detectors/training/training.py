"""What detectors are fitted on, with the folds and statistics that they share."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.options import Share, check_value
from oodgate_detectors.stats.arrays import Array, Floats, Ints, spread_sample
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.gaussians import ClassGaussians, Moments
from oodgate_detectors.stats.head import Head, tune_discriminant
from oodgate_detectors.stats.rows import Rows
from oodgate_detectors.training.fold import AS_GIVEN, UNIT_LENGTH, Fold, gaussians_of, moments_of
from oodgate_detectors.training.fold_assignment import FOLD_COUNT, assign_folds

T = TypeVar("T")


class HeldOutRows(NamedTuple):
    """Some held-out rows, and the training data that does not include them."""

    training: "Training"
    rows: Rows


class StandIn(NamedTuple):
    """The features of a network that was tuned on `fitted` and `copies`, but not on `held_out`."""

    fitted: Rows
    copies: Rows
    held_out: Rows
    outliers: Rows | None


def gather(splits: Sequence[HeldOutRows], measure: Callable[[HeldOutRows], Array]) -> Array:
    """Apply `measure` to each set of held-out rows, and join the results in the original order."""
    order = np.argsort(np.concatenate([split.rows.index for split in splits]))
    return np.concatenate([measure(split) for split in splits])[order]


class Training:
    """The data that detectors are fitted on, with the folds and statistics that their fits share.

    Args:
        features: The known images' (n, d) features. The array may be memory-mapped.
        labels: The (n,) class of each row, from 0 to K - 1. Every class needs at least two rows.
        logits: The network's own (n, K) logits.
        head: The network's own linear head. If `logits` and `head` are both None, a head is fitted.
        groups: An (n,) integer for each row. Rows with the same number, such as shots of one scene,
            share a fold. A negative number means no group.
        photos: An (n,) integer for each row. Rows with the same number are versions of one photo,
            such as flipped or turned ones, and share a fold.
        shrinkage: The covariance's shrinkage, from 0 to 1, for every detector that is given none of
            its own. If None, it is 0.8.
        validation: Labelled rows to hold out in place of the folds. Give them if the network itself
            was trained on the images behind `features`.
        outliers: Sample unknown images, which some detectors learn from. Labels name their kinds.
        far: Images that are nothing like the known ones. `foresee` reports the share of them
            that a detector accepts.
    """

    def __init__(
        self,
        features: ArrayLike,
        labels: ArrayLike,
        *,
        logits: ArrayLike | None = None,
        head: Head | None = None,
        groups: ArrayLike | None = None,
        photos: ArrayLike | None = None,
        shrinkage: float | None = None,
        validation: Rows | None = None,
        outliers: Rows | None = None,
        far: Rows | None = None,
    ) -> None:
        rows = Rows.of(features, labels, logits)
        if rows.labels.min() < 0 or len(np.unique(rows.labels)) <= rows.labels.max():
            raise DetectorError("labels must be the integers 0 to K - 1, each used at least once")
        self.class_count, self.width = int(rows.labels.max()) + 1, rows.features.shape[1]
        self.shrinkage: float | None = check_value("shrinkage", shrinkage, Share | None)
        self.validation, self.outliers, self.far = validation, outliers, far
        self.has_own_head = logits is not None or head is not None
        self._own_head = head
        self._check_shapes(rows)
        numbers = _numbers(groups, len(rows), "group"), _numbers(photos, len(rows), "photo")
        self.folds = assign_folds(rows.features, rows.labels, *numbers)
        self._folds = Fold.cut(rows, self.folds.index, self.class_count)
        # Choices are made once, on all the data, and hold for each part of it.
        self.whole = self
        self._cache: dict[Any, Any] = {}

    def _check_shapes(self, rows: Rows) -> None:
        classes, width = self.class_count, self.width
        others = self.validation, self.outliers, self.far
        if not all(isinstance(part, Rows | None) for part in others):
            raise DetectorError("give validation, outliers and far as Rows.of(features)")
        if (head := self._own_head) and (head.weight.shape, len(head.bias)) != (
            (classes, width),
            classes,
        ):
            raise DetectorError(f"the head needs a weight ({classes}, {width}) and a bias to match")
        for part in filter(None, (rows, *others)):
            if part.features.shape[1] != width:
                raise DetectorError(f"all features must be {width} wide")
            if part.logits is not None and part.logits.shape[1] != classes:
                raise DetectorError(f"logits must have a column for each of the {classes} classes")
            if part is not self.far and (part.logits is None) != (rows.logits is None):
                raise DetectorError("give logits for all rows or for none")
        if self.validation and not np.isin(self.validation.labels, range(classes)).all():
            raise DetectorError(f"validation rows need labels from 0 to {classes - 1}")

    def remember(self, key: Any, compute: Callable[[], T]) -> T:
        """Return a cached result, so that work that several detectors need is done once.

        Args:
            key: A hashable name for the result.
            compute: Computes the result if it is not cached yet.
        """
        if key not in self._cache:
            self._cache[key] = compute()
        result: T = self._cache[key]
        return result

    @property
    def counts(self) -> Ints:
        """The (K,) number of rows in each class."""
        return np.asarray(np.sum([fold.counts for fold in self._folds], axis=0))

    @property
    def sample(self) -> Rows:
        """All rows or, on large data, about 50,000 with the same share of each class."""
        return Rows.join([fold.sample for fold in self._folds])

    def sample_of(self, most: int) -> Rows:
        """Return a repeatable sample with the same share of each class.

        Args:
            most: About how many rows to return. Each class's share is rounded up.
        """
        samples = [fold.sample for fold in self._folds]
        share = most / sum(map(len, samples))
        return Rows.join([s[spread_sample(s.labels, int(share * len(s)))] for s in samples])

    def moments(self, *, unit: bool) -> Moments:
        """Return the class counts, class means and scatter of all rows.

        Args:
            unit: Whether features are scaled to length one first.
        """
        return moments_of(self._folds, UNIT_LENGTH if unit else AS_GIVEN)

    def gaussians(self, *, unit: bool = True) -> ClassGaussians:
        """Return one Gaussian for each class, with a covariance that they share.

        Args:
            unit: Whether features are scaled to length one first.
        """
        embed = UNIT_LENGTH if unit else AS_GIVEN
        return self.remember(("gaussians", unit), lambda: gaussians_of(self._folds, embed))

    def metric(self, shrinkage: float, *, unit: bool = True) -> Metric:
        """Return the Mahalanobis distance to the class means.

        Args:
            shrinkage: How far the covariance moves toward a multiple of the identity, from 0 to 1.
            unit: Whether features are scaled to length one first.
        """
        gaussians = self.gaussians(unit=unit)
        return Metric(gaussians.means, gaussians.precision(shrinkage), unit)

    @property
    def head(self) -> Head | None:
        """The network's own head or a fitted one. It is None if only logits were given."""
        if self.has_own_head:
            return self._own_head
        return self.remember("head", lambda: Head.discriminant(self.gaussians(), *self.head_tuning))

    @property
    def head_tuning(self) -> tuple[float, float]:
        """The fitted head's shrinkage and temperature."""
        whole = self.whole

        def tune() -> tuple[float, float]:
            return tune_discriminant([(s.training.gaussians(), s.rows) for s in whole.out_of_fold])

        return whole.remember("head tuning", tune)

    def logits(self, rows: Rows) -> Floats:
        """Return the rows' own (n, K) logits, or the head's if they have none.

        Args:
            rows: The rows whose logits are wanted.
        """
        if rows.logits is None and self.head:
            return self.head.logits(rows.features)
        return np.asarray(rows.logits, np.float64)

    @property
    def out_of_fold(self) -> list[HeldOutRows]:
        """Each fold's rows, paired with the training data of the other folds."""

        def split(held: Fold) -> HeldOutRows:
            rest = self._with_folds([fold for fold in self._folds if fold is not held])
            if not rest.counts.all():
                raise DetectorError("every class needs rows in at least two folds")
            return HeldOutRows(rest, held.sample)

        return self.remember("out of fold", lambda: list(map(split, self._folds)))

    @property
    def held_out(self) -> list[HeldOutRows]:
        """The rows to calibrate on, in up to five parts: the validation rows, or else the folds."""
        if not (rows := self.validation):
            return self.out_of_fold
        starts = range(min(FOLD_COUNT, len(rows)))
        return self.remember(
            "held out", lambda: [HeldOutRows(self, rows[s::FOLD_COUNT]) for s in starts]
        )

    def without_classes(self, left_out: Ints, turn: int) -> tuple["Training", Rows, Rows]:
        """Leave out some classes and one fold, so that those classes can stand in for unknowns.

        Args:
            left_out: The classes to leave out. The remaining ones are numbered from 0 again.
            turn: The fold to hold out, modulo the number of folds.

        Returns:
            The remaining training data, the held-out fold's rows of the remaining classes, and the
            rows of the left-out classes.
        """
        kept = np.setdiff1d(range(self.class_count), left_out)
        samples = [fold.sample for fold in self._folds]
        unknown = Rows.join([rows[np.isin(rows.labels, left_out)] for rows in samples])
        held = samples.pop(turn % len(samples))

        def narrowed(rows: Rows) -> Rows:
            return replace(rows, logits=None if rows.logits is None else rows.logits[:, kept])

        def relabelled(rows: Rows) -> Rows:
            rows = narrowed(rows[np.isin(rows.labels, kept)])
            return replace(rows, labels=kept.searchsorted(rows.labels))

        part = self._with_folds(
            [Fold.whole(rows, len(kept)) for rows in map(relabelled, samples) if rows]
        )
        part.class_count, part.validation = len(kept), None
        part.outliers = self.outliers and narrowed(self.outliers)
        part.far = self.far and narrowed(self.far)
        if head := self._own_head:
            part._own_head = replace(head, weight=head.weight[kept], bias=head.bias[kept])
        return part, relabelled(held), narrowed(unknown)

    def with_copies(self, copies: Rows) -> "Training":
        """Return this data with altered copies of some rows, such as blurred ones.

        They widen the class Gaussians, so that such a fault is not taken for a new class. Each
        stays in its original's fold, and no threshold comes from them.

        Args:
            copies: The copies. Their `index` holds the row that each was made from.
        """
        folds = list(map(copy, self._folds))
        for fold, number in zip(folds, np.unique(self.folds.index), strict=True):
            fold.copies = self._as_fold(copies[self.folds.index[copies.index] == number])
        widened = self._with_folds(folds)
        widened.whole = widened
        return widened

    def hold_out_with(self, stand_ins: Sequence[StandIn]) -> None:
        """Take all held-out scores from other networks, if this one was tuned on the rows.

        Args:
            stand_ins: What each network that was tuned without a fold gives. Call this before
                any fit.
        """

        def split(stand_in: StandIn) -> HeldOutRows:
            fold = Fold.whole(stand_in.fitted, self.class_count)
            fold.copies = self._as_fold(stand_in.copies)
            part = self._with_folds([fold])
            part.outliers = stand_in.outliers
            return HeldOutRows(part, stand_in.held_out)

        self._cache = {"out of fold": list(map(split, stand_ins))}

    @property
    def copies(self) -> list[Fold]:
        """The folds of altered copies, if there are any."""
        return [fold.copies for fold in self._folds if fold.copies]

    def _as_fold(self, rows: Rows) -> Fold | None:
        return Fold.whole(rows, self.class_count) if len(rows) else None

    def _with_folds(self, folds: list[Fold]) -> "Training":
        part = copy(self)
        part._folds, part._cache = folds, {}
        return part


def _numbers(given: ArrayLike | None, count: int, name: str) -> Ints | None:
    if given is None:
        return None
    if np.shape(given) != (count,) or np.asarray(given).dtype.kind not in "iu":
        raise DetectorError(f"give one integer {name} number for each feature row")
    return np.asarray(given, np.int64)
