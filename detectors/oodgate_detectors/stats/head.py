"""A linear label head: a network's own, or a discriminant fitted to its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.stats.arrays import Floats, dot_rows, feature_rows
from oodgate_detectors.stats.gaussians import ClassGaussians
from oodgate_detectors.stats.probabilities import MOST_LOGITS, fit_temperature, log_loss
from oodgate_detectors.stats.rows import Rows

SHRINKAGES = (0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True, eq=False)
class Head:
    """A linear classifier, whose logits are `W x + b`.

    Args:
        weight: The (K, d) matrix `W`.
        bias: The (K,) vector `b`.
        unit: Whether `x` is the feature scaled to length one, or the feature as it is.
    """

    weight: Floats
    bias: Floats
    unit: bool = False

    def __post_init__(self) -> None:
        for name in ("weight", "bias"):
            values = np.asarray(getattr(self, name), np.float64)
            if not np.isfinite(values).all():
                raise DetectorError(f"the head's {name} is not finite (NaN)")
            object.__setattr__(self, name, values)

    @classmethod
    def discriminant(cls, gaussians: ClassGaussians, shrinkage: float, temperature: float) -> Self:
        """Build the linear discriminant of class Gaussians that describe unit-length features.

        Priors are equal, because a folder's size says little about how common its class is. Each
        row's logits sum to zero, or a term that all classes share would swamp them. They are
        divided by the spread of the class means, so that fits on different numbers of rows have the
        same scale.

        Args:
            gaussians: The class means and their shared covariance.
            shrinkage: How far the covariance moves toward a multiple of the identity, from 0 to 1.
            temperature: A further divisor of the logits.
        """
        centre = gaussians.means.mean(axis=0)
        offsets = gaussians.means - centre
        weight = (
            offsets @ gaussians.precision(shrinkage) / gaussians.spread(shrinkage) / temperature
        )
        bias = -np.vecdot(weight, offsets / 2 + centre)
        return cls(weight, bias - bias.mean(), unit=True)

    def inputs(self, features: Floats) -> Floats:
        """Return the head's inputs `x`: the features in float64, at length one if `unit`.

        Args:
            features: The (n, d) features.
        """
        return feature_rows(features, unit=self.unit)

    def apply(self, inputs: Floats) -> Floats:
        """Return the (n, K) logits `W x + b`.

        Args:
            inputs: The (n, d) rows `x`, which are used as they are.
        """
        return dot_rows(inputs, self.weight) + self.bias

    def logits(self, features: Floats) -> Floats:
        """Return the (n, K) logits of some features.

        Args:
            features: The (n, d) features.
        """
        return self.apply(self.inputs(features))


def tune_discriminant(folds: Sequence[tuple[ClassGaussians, Rows]]) -> tuple[float, float]:
    """The shrinkage and temperature that give each fit's held-out rows the lowest log loss."""
    step = 1 + sum(len(fit.means) * len(rows) for fit, rows in folds) // MOST_LOGITS
    labels = np.concatenate([rows.labels[::step] for _, rows in folds])
    projected = [
        (fit, fit.project(feature_rows(rows.features[::step], unit=True))) for fit, rows in folds
    ]
    results = []
    for shrinkage in SHRINKAGES:
        # The discriminant's logits, up to a constant in each row.
        logits = np.concatenate(
            [
                fit.distances(rows, shrinkage) / (-2 * fit.spread(shrinkage))
                for fit, rows in projected
            ]
        )
        temperature = fit_temperature(logits, labels)
        results.append((log_loss(logits / temperature, labels), shrinkage, temperature))
    return min(results)[1:]
