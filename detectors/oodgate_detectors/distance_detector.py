"""Detectors that are a rule on the Mahalanobis distances."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Self

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.options import Share
from oodgate_detectors.stats.arrays import Array, Floats, feature_rows
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.gaussians import ClassGaussians
from oodgate_detectors.training.fold import Embed
from oodgate_detectors.training.training import Training

# Choosing the amount from the data gains nothing on average, and on small sets it can fall so low
# that unrelated images get through.
DEFAULT_SHRINKAGE = 0.8


class Space(NamedTuple):
    """Gaussians, and the map from features to the rows that they describe."""

    gaussians: ClassGaussians
    embed: Embed

    def distances(self, features: Array, shrinkage: float) -> Floats:
        """Return the features' (n, K) squared distances."""
        return self.gaussians.distances(self.gaussians.project(self.embed(features)), shrinkage)


@dataclass(frozen=True, eq=False)
class DistanceDetector(Detector):
    """A detector whose score is a function, `rule`, of the Mahalanobis distances to the classes.

    Attributes:
        unit: Whether features are scaled to length one first.
        compares_classes: Whether the rule needs at least two classes.
        metric: The class means and the precision matrix.
    """

    unit: ClassVar[bool] = True
    compares_classes: ClassVar[bool] = False

    metric: Metric

    @classmethod
    @fitter
    def fit(cls, training: Training, *, shrinkage: Share | None = None) -> Self:
        """Fit the class means and their shared covariance.

        Args:
            training: The known images' features and labels.
            shrinkage: How far the covariance moves toward a multiple of the identity, from 0 to 1.
                None takes `training.shrinkage`, or else 0.8.
        """
        shrinkage = cls.resolve_shrinkage(training, shrinkage)
        return cls(training.metric(shrinkage, unit=cls.unit), options={"shrinkage": shrinkage})

    @classmethod
    def resolve_shrinkage(cls, training: Training, shrinkage: float | None = None) -> float:
        """Return the shrinkage that a fit will use.

        Args:
            training: The known images' features and labels.
            shrinkage: The amount asked for. None takes `training.shrinkage`, or else 0.8.
        """
        if cls.compares_classes:
            cls._require_classes(training)
        given = training.shrinkage if shrinkage is None else shrinkage
        return DEFAULT_SHRINKAGE if given is None else given

    @classmethod
    def space(cls, training: Training) -> Space:
        """Return the Gaussians that this detector measures under, and its map of the features.

        Args:
            training: The known images' features and labels.
        """
        return Space(training.gaussians(unit=cls.unit), partial(feature_rows, unit=cls.unit))

    @staticmethod
    @abstractmethod
    def rule(distances: Floats) -> Floats:
        """Turn distances into one score for each row.

        Args:
            distances: The (n, K) squared distances to the class means.
        """

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return self.rule(self.metric.distances(features))
