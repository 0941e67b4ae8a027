"""Detectors that add a second opinion to Mahalanobis++, which keeps its veto."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.methods.mahalanobis import MahalanobisPlusPlus
from oodgate_detectors.methods.margin import Margin
from oodgate_detectors.options import Share
from oodgate_detectors.stats.arrays import (
    EPSILON,
    Floats,
    class_means,
    feature_rows,
    squared_distances,
)
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.gaussians import inflation
from oodgate_detectors.training.training import HeldOutRows, Training, gather


@dataclass(frozen=True, eq=False)
class GuardedDetector(Detector):
    """Scores the lower of two opinions, one of which is Mahalanobis++.

    Each opinion is a weighted sum of signals, scaled on held-out known images to be 1 for the
    median one and 0 at a low quantile. `zero_shares` are those two quantiles. The opinion with
    the higher one causes most of the rejects.
    """

    zero_shares: ClassVar[tuple[float, float]]

    metric: Metric
    weights: Floats
    offsets: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training, *, shrinkage: Share | None = None) -> Self:
        """Fit both opinions, and put them on one scale.

        Args:
            training: The known images' features and labels.
            shrinkage: How far the covariance moves toward a multiple of the identity, from 0 to 1.
                None takes `training.shrinkage`, or else 0.8.
        """
        amount, whole = MahalanobisPlusPlus.resolve_shrinkage(training, shrinkage), training.whole

        def unscaled(data: Training) -> Any:
            return data.remember((cls.name, amount), lambda: cls._unscaled(data, amount))

        def signals(split: HeldOutRows) -> Floats:
            fitted: GuardedDetector = unscaled(split.training)
            return fitted._signals(feature_rows(split.rows.features))

        def scale() -> tuple[Floats, Floats]:
            known = gather(whole.held_out, signals)
            weights = cls._opinions(known.std(axis=0) + EPSILON)
            opinions = known @ weights
            zeros = np.array(list(map(np.quantile, opinions.T, cls.zero_shares)))
            units = np.maximum(np.median(opinions, axis=0) - zeros, EPSILON)
            return weights / units, -zeros / units

        fitted: Self = unscaled(training)
        weights, offsets = whole.remember((cls.name, "scale", amount), scale)
        return replace(fitted, weights=weights, offsets=offsets, options={"shrinkage": amount})

    @classmethod
    @abstractmethod
    def _unscaled(cls, training: Training, shrinkage: float) -> Self:
        """Fit all but the weights and offsets."""

    @abstractmethod
    def _signals(self, features: Floats) -> Floats:
        """Return (n, m) signals, of which the first is the Mahalanobis++ score."""

    @staticmethod
    @abstractmethod
    def _opinions(deviations: Floats) -> Floats:
        """Return the (m, 2) weights of the signals in each opinion."""

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray((self._signals(features) @ self.weights + self.offsets).min(axis=1))


@dataclass(frozen=True, eq=False)
class Blend(GuardedDetector):
    """Blend: three views of the distances to the classes, summed with equal weight.

    With `d_c` the squared Mahalanobis++ distance to class c, the three are `-min d_c`, the
    `margin` score, and `mean d_c - min d_c`. Each is divided by its standard deviation over
    held-out known images. An image that Mahalanobis++ finds stranger than nearly all known
    images is rejected whatever the sum.

    This detector is oodgate's own, and has no paper.
    """

    name = "blend"
    zero_shares = (0.015, 0.05)

    margin: Margin

    @classmethod
    def _unscaled(cls, training: Training, shrinkage: float) -> Self:
        cls._require_classes(training)
        margin = Margin.fit(training, shrinkage=shrinkage)
        return cls(_metric(training, shrinkage), np.empty(0), np.empty(0), margin)

    def _signals(self, features: Floats) -> Floats:
        distances = self.metric.distances(features)
        nearest, margin = distances.min(axis=1), self.margin._score(features, None)
        return np.column_stack([-nearest, margin, distances.mean(axis=1) - nearest])

    @staticmethod
    def _opinions(deviations: Floats) -> Floats:
        return np.column_stack([[1, 0, 0], 1 / deviations])


@dataclass(frozen=True, eq=False)
class Counterexamples(GuardedDetector):
    """Counterexamples: Mahalanobis++, which also rejects what looks like the given outliers.

    Each kind of outlier gets a mean of its own under the known classes' covariance. The second
    opinion is `min d_k - min d_c`, where `d_k` is the squared Mahalanobis++ distance to kind k,
    and `d_c` that to known class c. Outliers without labels are one kind.

    This detector is oodgate's own, and has no paper.
    """

    name = "counterexamples"
    learns_from_outliers = True
    zero_shares = (0.05, 0.025)

    kind_means: Floats

    @classmethod
    def _unscaled(cls, training: Training, shrinkage: float) -> Self:
        if not (outliers := training.outliers):
            raise DetectorError(f"{cls.name} needs sample unknown images: give them as outliers")
        names, kinds = np.unique(outliers.labels, return_inverse=True)
        means = class_means(feature_rows(outliers.features, unit=True), kinds, len(names))
        metric = _metric(training, shrinkage)
        return cls(metric, np.empty(0), np.empty(0), means)

    def _signals(self, features: Floats) -> Floats:
        points = self.metric.whiten(features)
        known = squared_distances(points, self.metric.whitened_means).min(axis=1)
        outlier = squared_distances(points, self._whitened_kinds).min(axis=1)
        return np.column_stack([-known, outlier - known])

    @cached_property
    def _whitened_kinds(self) -> Floats:
        return replace(self.metric, class_means=self.kind_means).whitened_means

    @staticmethod
    def _opinions(deviations: Floats) -> Floats:
        return np.eye(2)


def _metric(training: Training, shrinkage: float) -> Metric:
    """Return the distance, corrected for how far a fit on part of the data overstates it."""
    metric = training.metric(shrinkage)
    correction = inflation(training.whole.counts).mean() / inflation(training.counts).mean()
    return replace(metric, precision=metric.precision * correction)
