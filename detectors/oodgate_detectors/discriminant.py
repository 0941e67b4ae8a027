"""A label head that needs only class means and a covariance."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oodgate_detectors.arrays import Floats, dot_rows, labelled_unit_rows, unit_rows
from oodgate_detectors.gaussians import ClassGaussians


@dataclass(frozen=True, eq=False)
class LinearDiscriminant:
    """Logits `W u + b` on the unit-length feature, with `weight` (K, d) and `bias` (K,).

    Priors are equal, because a folder's size says little about how common its class is.
    """

    weight: Floats
    bias: Floats

    @classmethod
    def fit(cls, features: ArrayLike, labels: ArrayLike, *, shrinkage: float) -> Self:
        gaussians = ClassGaussians.fit(*labelled_unit_rows(features, labels))
        weight = gaussians.means @ gaussians.precision(shrinkage)
        return cls(weight, -np.vecdot(weight, gaussians.means) / 2)

    def logits(self, features: ArrayLike) -> Floats:
        return dot_rows(unit_rows(features, width=self.weight.shape[1]), self.weight) + self.bias

    @staticmethod
    def logits_from_distances(distances: Floats) -> Floats:
        """The same logits, up to a constant in each row, from squared Mahalanobis distances."""
        return -distances / 2
