"""The maximum logit."""

from dataclasses import dataclass

import numpy as np

from oodgate_detectors.detector import LogitDetector
from oodgate_detectors.stats.arrays import Floats


@dataclass(frozen=True, eq=False)
class MaxLogit(LogitDetector):
    """`max l`."""

    name = "max-logit"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(self._logits(features, logits).max(axis=1))
