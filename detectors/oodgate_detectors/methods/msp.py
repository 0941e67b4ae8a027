"""The maximum softmax probability."""

from dataclasses import dataclass

import numpy as np

from oodgate_detectors.detector import LogitDetector
from oodgate_detectors.stats.arrays import Floats
from oodgate_detectors.stats.probabilities import softmax


@dataclass(frozen=True, eq=False)
class Msp(LogitDetector):
    """`max p`."""

    name = "msp"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(softmax(self._logits(features, logits)).max(axis=1))
