"""ReAct."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.options import Share
from oodgate_detectors.stats.arrays import Floats
from oodgate_detectors.stats.head import Head
from oodgate_detectors.stats.probabilities import energy
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class React(Detector):
    """The energy of `min(h, t)`, where `t` is a `quantile` of all activations."""

    name = "react"

    head: Head
    ceiling: float

    @classmethod
    @fitter
    def fit(cls, training: Training, *, quantile: Share = 0.99) -> Self:
        head = cls._linear_head(training)
        return cls(head, float(np.quantile(head.inputs(training.sample.features), quantile)))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return energy(self.head.apply(np.minimum(self.head.inputs(features), self.ceiling)))
