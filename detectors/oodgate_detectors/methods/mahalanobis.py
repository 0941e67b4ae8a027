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
    """Mahalanobis++: the distance to the nearest class, after scaling features to length one.

    The score is `-min_c (u - m_c)' P (u - m_c)`. Here `u` is the feature at length one, `m_c` is
    the mean of `u` over class c, and `P` is the pseudo-inverse of the shrunk within-class
    covariance that all classes share. A shrinkage of 0 gives the paper's estimator.

    Müller and Hein, "Mahalanobis++: Improving OOD Detection via Feature Normalization", ICML 2025.
    """

    name = "mahalanobis++"

    @staticmethod
    def rule(distances: Floats) -> Floats:
        """Return minus each row's smallest distance.

        Args:
            distances: The (n, K) squared distances to the class means.
        """
        return np.asarray(-distances.min(axis=1))

    def held_out_scores(self, training: Training) -> Floats:
        """Score each held-out row with a fit that has not seen it, corrected for that fit's size.

        Args:
            training: The data that this detector was fitted on.
        """
        return gather(training.held_out, lambda split: self.rule(self.distances_of(split)))

    def distances_of(self, split: HeldOutRows) -> Floats:
        """Return held-out rows' (n, K) squared distances, on the scale of a fit to all the data.

        Args:
            split: The held-out rows, and the training data without them.
        """
        training, rows = split
        distances = self.space(training).distances(rows.features, self.options["shrinkage"])
        return distances * (inflation(training.whole.counts) / inflation(training.counts))


@dataclass(frozen=True, eq=False)
class Mahalanobis(MahalanobisPlusPlus):
    """The Mahalanobis distance to the nearest class, on features as they are.

    The score is `-min_c (h - m_c)' P (h - m_c)`. Here `h` is the feature, `m_c` is the mean of `h`
    over class c, and `P` is the pseudo-inverse of the shrunk within-class covariance that all
    classes share.

    Lee, Lee, Lee and Shin, "A Simple Unified Framework for Detecting Out-of-Distribution Samples
    and Adversarial Attacks", NeurIPS 2018.
    """

    name = "mahalanobis"
    unit = False


@dataclass(frozen=True, eq=False)
class RelativeMahalanobis(Detector):
    """Relative Mahalanobis: how much nearer an image is to one class than to the data as a whole.

    The score is `d_0 - min_c d_c`. Here `d_c` is the feature's squared Mahalanobis distance to the
    mean of class c, under the shared within-class covariance, and `d_0` is its squared distance
    under one Gaussian over all images. Both covariances get the same ridge, because shrinking them
    separately inverts the score when there are few classes.

    Ren et al., "A Simple Fix to Mahalanobis Distance for Improving Near-OOD Detection", arXiv
    2106.09022, 2021.
    """

    name = "relative-mahalanobis"
    base: ClassVar[type[MahalanobisPlusPlus]] = Mahalanobis

    metric: Metric
    background: Metric

    @classmethod
    @fitter
    def fit(cls, training: Training, *, shrinkage: Share | None = None) -> Self:
        """Fit the class Gaussians, and one Gaussian over all images.

        Args:
            training: The known images' features and labels.
            shrinkage: How far the covariance moves toward a multiple of the identity, from 0 to 1.
                None takes `training.shrinkage`, or else 0.8.
        """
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
    """Relative Mahalanobis++: relative Mahalanobis, after scaling features to length one.

    The score is `d_0 - min_c d_c`. Here `d_c` is the unit-length feature's squared Mahalanobis
    distance to the mean of class c, and `d_0` is its squared distance under one Gaussian over all
    images.

    Müller and Hein, "Mahalanobis++: Improving OOD Detection via Feature Normalization", ICML 2025.
    """

    name = "relative-mahalanobis++"
    base = MahalanobisPlusPlus
