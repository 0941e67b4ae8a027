"""Detectors that compare the distance to the nearest class with the distances to the others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from oodgate_detectors.detector import fitter
from oodgate_detectors.distance_detector import DistanceDetector, Rule, Space
from oodgate_detectors.options import Share
from oodgate_detectors.stats.arrays import EPSILON, Array, Floats, feature_rows
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.training.fold import Fold, gaussians_of
from oodgate_detectors.training.training import Training

# A trial, which tries every shrinkage, makes do with fewer than a fit.
TYPICAL_ROWS, TRIAL_TYPICAL_ROWS = 20_000, 2000
# A class that the others all but hide would otherwise magnify every image's margin.
LEAST_TYPICAL_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Contrast(DistanceDetector):
    """`-min d_c` over the mean of the other `d_c`, which are Mahalanobis++'s distances."""

    name = "contrast"
    compares_classes = True

    @staticmethod
    def rule(distances: Floats) -> Floats:
        return np.asarray(-ratios(distances).min(axis=1))


def ratios(distances: Floats) -> Floats:
    """Each of (n, K) distances over the mean of the others in its row."""
    others = (distances.sum(axis=1, keepdims=True) - distances) / (distances.shape[1] - 1)
    return np.asarray(distances / np.maximum(others, EPSILON))


@dataclass(frozen=True, eq=False)
class Margin(DistanceDetector):
    """`max g_c / t_c`, which is near 1 for a typical image and near 0 for a strange one.

    `g_c = 1 - d_c / (mean of the other d)`, and `t_c` is what fresh images of class c give.
    The distances are Mahalanobis++'s on `u - centre`, where `centre` is the mean of the `m_c`.
    """

    name = "margin"
    compares_classes = True

    centre: Floats
    typical: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training, *, shrinkage: Share | None = None) -> Self:
        shrinkage = cls.resolve_shrinkage(training, shrinkage)
        gaussians = cls.space(training).gaussians
        return cls(
            Metric(gaussians.means, gaussians.precision(shrinkage), unit=True),
            _centre(training),
            cls._typical_by_shrinkage(training, TYPICAL_ROWS)(shrinkage),
            options={"shrinkage": shrinkage},
        )

    @classmethod
    def space(cls, training: Training) -> Space:
        def fit() -> Space:
            embed = partial(_centred, _centre(training))
            rows = Fold.whole(training.sample, training.class_count)
            return Space(gaussians_of([rows], embed), embed)

        return training.remember("centred space", fit)

    @classmethod
    def rule_under(cls, training: Training) -> Callable[[float], Rule]:
        typical = cls._typical_by_shrinkage(training, TRIAL_TYPICAL_ROWS)
        return lambda shrinkage: partial(cls.rule, typical=typical(shrinkage))

    @staticmethod
    def rule(distances: Floats, typical: Floats | float = 1) -> Floats:
        return np.asarray(((1 - ratios(distances)) / typical).max(axis=1))

    @classmethod
    def _typical_by_shrinkage(cls, training: Training, most: int) -> Callable[[float], Floats]:
        rows = training.sample_of(most)
        distances = cls.space(training).distances(rows.features)

        # A row has pulled its class's mean toward itself. A fresh one lies this much farther.
        sizes, own = training.counts, (np.arange(len(rows)), rows.labels)
        growth = ((sizes + 1) / np.maximum(sizes - 1, 1))[rows.labels]

        def typical(shrinkage: float) -> Floats:
            fresh = distances(shrinkage)
            fresh[own] *= growth
            means = np.bincount(rows.labels, 1 - ratios(fresh)[own]) / np.bincount(rows.labels)
            return np.asarray(np.maximum(means, LEAST_TYPICAL_SHARE * np.median(np.abs(means))))

        return typical

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return self.rule(self.metric.distances(_centred(self.centre, features)), self.typical)


def _centre(training: Training) -> Floats:
    return np.asarray(training.gaussians().means.mean(axis=0))


def _centred(centre: Floats, features: Array) -> Floats:
    return feature_rows(feature_rows(features, unit=True) - centre, unit=True)
