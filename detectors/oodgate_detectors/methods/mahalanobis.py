"""Detectors that score the Mahalanobis distance to the nearest class."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.distance_detector import DistanceDetector
from oodgate_detectors.options import Share
from oodgate_detectors.stats.arrays import EPSILON, Floats
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.gaussians import inflation
from oodgate_detectors.training.training import HeldOutRows, Training, gather


@dataclass(frozen=True, eq=False)
class MahalanobisPlusPlus(DistanceDetector):
    """`-min_c (u - m_c)' P (u - m_c)`. Shrinkage 0 is the paper's estimator."""

    name = "mahalanobis++"

    @staticmethod
    def rule(distances: Floats) -> Floats:
        return np.asarray(-distances.min(axis=1))

    def held_out_scores(self, training: Training) -> Floats:
        return gather(training.held_out, lambda split: self.rule(self.distances_of(split)))

    def distances_of(self, split: HeldOutRows) -> Floats:
        """The held-out rows' (n, K) squared distances, on the scale of a fit to all the data."""
        training, rows = split
        distances = self.space(training).distances(rows.features)(self.options["shrinkage"])
        return distances * (inflation(training.whole.counts) / inflation(training.counts))


@dataclass(frozen=True, eq=False)
class Mahalanobis(MahalanobisPlusPlus):
    """`-min_c (h - m_c)' P (h - m_c)`, on features of their own length."""

    name = "mahalanobis"
    unit = False


@dataclass(frozen=True, eq=False)
class RelativeMahalanobis(Detector):
    """`d_0 - min d_c`, where `d_0` is the distance under one Gaussian over all images.

    Both covariances get the same ridge. Shrunk separately, they invert the score on few classes.
    """

    name = "relative-mahalanobis"
    base: ClassVar[type[MahalanobisPlusPlus]] = Mahalanobis

    metric: Metric
    background: Metric

    @classmethod
    @fitter
    def fit(cls, training: Training, *, shrinkage: Share | None = None) -> Self:
        cls._require_classes(training)
        unit, shrinkage = cls.base.unit, cls.base.resolve_shrinkage(training, shrinkage)
        gaussians = training.gaussians(unit=unit)
        shares = gaussians.counts / gaussians.counts.sum()
        centre = shares @ gaussians.means
        spread = (gaussians.means - centre) * np.sqrt((1 - shrinkage) * shares)[:, None]
        covariance = gaussians.covariance(shrinkage) + spread.T @ spread
        if shrinkage:
            precision = np.linalg.inv(covariance)
        else:
            precision = np.linalg.pinv(covariance, hermitian=True, rtol=training.width * EPSILON)
        metric = training.metric(shrinkage, unit=unit)
        return cls(metric, Metric(centre[None], precision, unit), options={"shrinkage": shrinkage})

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        nearest = self.metric.distances(features).min(axis=1)
        return np.asarray(self.background.distances(features)[:, 0] - nearest)


@dataclass(frozen=True, eq=False)
class RelativeMahalanobisPlusPlus(RelativeMahalanobis):
    """`d_0 - min d_c`, on `u`."""

    name = "relative-mahalanobis++"
    base = MahalanobisPlusPlus
