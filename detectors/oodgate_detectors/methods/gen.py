"""Generalised entropy."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from oodgate_detectors.detector import LogitDetector, fitter
from oodgate_detectors.options import Between, Count
from oodgate_detectors.stats.arrays import Floats, largest
from oodgate_detectors.stats.probabilities import softmax
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Gen(LogitDetector):
    """Minus the sum, over the `top` most probable classes, of `p^gamma (1 - p)^gamma`."""

    name = "gen"

    @classmethod
    @fitter
    def fit(
        cls,
        training: Training,
        *,
        gamma: Annotated[float, Between(0.001, 1)] = 0.1,
        top: Count = 100,
    ) -> Self:
        cls._require_classes(training)
        return cls(training.head)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        probabilities = softmax(self._logits(features, logits))
        rising = largest(probabilities, probabilities.shape[1])
        rest = 1 - rising
        # Near 1 the difference is rounding noise, which a small power would blow up.
        rest[:, -1] = rising[:, :-1].sum(axis=1)
        terms = (rising * rest)[:, -self.options["top"] :] ** self.options["gamma"]
        return np.asarray(-terms.sum(axis=1))
