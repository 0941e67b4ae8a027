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
    """Logits `W x + b`, with `weight` (K, d) and `bias` (K,).

    `x` is the feature, at length one if `unit`.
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
        """Priors are equal, because a folder's size says little about how common its class is.

        Each row's logits sum to zero. Uncentred, a term that all classes share would swamp them.
        They are in units of the classes' spread, which a fit on fewer rows overstates.
        """
        centre = gaussians.means.mean(axis=0)
        offsets = gaussians.means - centre
        weight = (
            offsets @ gaussians.precision(shrinkage) / gaussians.spread(shrinkage) / temperature
        )
        bias = -np.vecdot(weight, offsets / 2 + centre)
        return cls(weight, bias - bias.mean(), unit=True)

    def inputs(self, features: Floats) -> Floats:
        return feature_rows(features, unit=self.unit)

    def apply(self, inputs: Floats) -> Floats:
        return dot_rows(inputs, self.weight) + self.bias

    def logits(self, features: Floats) -> Floats:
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
