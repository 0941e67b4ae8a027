"""Detectors that compare the distance to the nearest class with the distances to the others."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from oodgate_detectors.detector import fitter
from oodgate_detectors.distance_detector import DistanceDetector, Space
from oodgate_detectors.options import Share
from oodgate_detectors.stats.arrays import EPSILON, Array, Floats, feature_rows
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.training.fold import Fold, gaussians_of
from oodgate_detectors.training.training import Training

# How many rows estimate the typical margins.
TYPICAL_ROWS = 20_000
# A typical margin is at least this share of the median one. Otherwise a class that overlaps the
# others would have one near 0, and dividing by it would magnify every image's score.
LEAST_TYPICAL_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Contrast(DistanceDetector):
    """Contrast: the distance to the nearest class, relative to the distances to the others.

    The score is `-min_c d_c / mean(d_j for j != c)`, where `d_c` is the squared Mahalanobis
    distance from the unit-length feature to the mean of class c, as in Mahalanobis++.

    This detector is oodgate's own, and has no paper.
    """

    name = "contrast"
    compares_classes = True

    @staticmethod
    def rule(distances: Floats) -> Floats:
        return np.asarray(-ratios(distances).min(axis=1))


def ratios(distances: Floats) -> Floats:
    """Divide each of the (n, K) distances by the mean of the others in its row."""
    others = (distances.sum(axis=1, keepdims=True) - distances) / (distances.shape[1] - 1)
    return np.asarray(distances / np.maximum(others, EPSILON))


@dataclass(frozen=True, eq=False)
class Margin(DistanceDetector):
    """Margin: how clearly an image belongs to one class, compared with that class's own images.

    The score is `max_c g_c / t_c`, which is near 1 for a typical image and near 0 for a strange
    one. Here `g_c = 1 - d_c / mean(d_j for j != c)`, and `t_c` is the mean `g_c` expected of fresh
    images of class c. `d_c` is the squared Mahalanobis++ distance to class c, fitted and measured
    on `u - centre`, where `u` is the feature at length one and `centre` is the mean of its class
    means.

    This detector is oodgate's own, and has no paper.
    """

    name = "margin"
    compares_classes = True

    centre: Floats
    typical: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training, *, shrinkage: Share | None = None) -> Self:
        """Fit the Gaussians of the centred features, and each class's typical margin.

        Args:
            training: The known images' features and labels.
            shrinkage: How far the covariance moves toward a multiple of the identity, from 0 to 1.
                None takes `training.shrinkage`, or else 0.8.
        """
        shrinkage = cls.resolve_shrinkage(training, shrinkage)
        gaussians = cls.space(training).gaussians
        return cls(
            Metric(gaussians.means, gaussians.precision(shrinkage), unit=True),
            _centre(training),
            cls._typical(training, shrinkage),
            options={"shrinkage": shrinkage},
        )

    @classmethod
    def space(cls, training: Training) -> Space:
        def fit() -> Space:
            embed = partial(_centred, _centre(training))
            rows = Fold.whole(training.sample, training.class_count)
            return Space(gaussians_of([rows, *training.copies], embed), embed)

        return training.remember("centred space", fit)

    @staticmethod
    def rule(distances: Floats, typical: Floats | float = 1) -> Floats:
        return np.asarray(((1 - ratios(distances)) / typical).max(axis=1))

    @classmethod
    def _typical(cls, training: Training, shrinkage: float) -> Floats:
        """Return each class's `t_c`."""
        rows = training.sample_of(TYPICAL_ROWS)
        distances = cls.space(training).distances(rows.features, shrinkage)
        # A row has pulled its class's mean toward itself. A fresh one lies this much farther.
        sizes, own = training.counts, (np.arange(len(rows)), rows.labels)
        distances[own] *= ((sizes + 1) / np.maximum(sizes - 1, 1))[rows.labels]
        means = np.bincount(rows.labels, 1 - ratios(distances)[own]) / np.bincount(rows.labels)
        return np.asarray(np.maximum(means, LEAST_TYPICAL_SHARE * np.median(np.abs(means))))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return self.rule(self.metric.distances(_centred(self.centre, features)), self.typical)


def _centre(training: Training) -> Floats:
    return np.asarray(training.gaussians().means.mean(axis=0))


def _centred(centre: Floats, features: Array) -> Floats:
    """Scale features to length one, subtract the centre, and scale them to length one again."""
    return feature_rows(feature_rows(features, unit=True) - centre, unit=True)
