"""Maximum concept matching, with class means for concepts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import fitter
from oodgate_detectors.methods.cosine import Cosine
from oodgate_detectors.stats.arrays import Floats, cosines
from oodgate_detectors.stats.probabilities import softmax
from oodgate_detectors.training.training import Training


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
