"""The negative-aware norm."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.stats.arrays import Floats
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Nan(Detector):
    """The L1 norm of `h`, over its count of non-zero entries."""

    name = "nan"

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        cls._require_activations(training)
        return cls()

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(np.abs(features).sum(axis=1) / np.count_nonzero(features, axis=1))
