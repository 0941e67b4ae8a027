"""The cosine to the nearest class mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.stats.arrays import Floats, cosines
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Cosine(Detector):
    """`max cos(h, m_c)`, where `m_c` is the mean of `h` over class c."""

    name = "cosine"

    centres: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        return cls(training.moments(unit=False).means)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(cosines(features, self.centres).max(axis=1))
