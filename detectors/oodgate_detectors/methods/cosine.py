"""Detectors that score the cosine between a feature and one vector for each class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.stats.arrays import Floats, cosines
from oodgate_detectors.stats.probabilities import softmax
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


@dataclass(frozen=True, eq=False)
class Mcm(Cosine):
    """The largest entry of the softmax of `cos(h, m_c)`."""

    name = "mcm"

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        cls._require_classes(training)
        return super().fit(training)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(softmax(cosines(features, self.centres)).max(axis=1))


@dataclass(frozen=True, eq=False)
class Ssc(Mcm):
    """The largest entry of the softmax of `cos(h, w_c)`, where `w_c` is a row of `W`."""

    name = "ssc"

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        return cls(cls._linear_head(training).weight)
