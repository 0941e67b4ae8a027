"""ASH-S."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.options import Percentile
from oodgate_detectors.stats.arrays import EPSILON, Floats
from oodgate_detectors.stats.head import Head
from oodgate_detectors.stats.probabilities import energy
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class AshS(Detector):
    """The energy once `h`'s entries above a `percentile` are times `exp(s1 / s2)`, the rest 0.

    `s1` is the sum of all entries, and `s2` of those top ones.
    """

    name = "ash-s"

    head: Head

    @classmethod
    @fitter
    def fit(cls, training: Training, *, percentile: Percentile = 90) -> Self:
        return cls._on_activations(training)

    @classmethod
    def _on_activations(cls, training: Training) -> Self:
        cls._require_activations(training)
        return cls(cls._linear_head(training))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        inputs = self.head.inputs(features)
        width = inputs.shape[1]
        count = max(1, width - round(width * self.options["percentile"] / 100))
        top = np.zeros(inputs.shape, np.bool_)
        np.put_along_axis(top, np.argsort(-inputs, axis=1, kind="stable")[:, :count], True, axis=1)
        return energy(self.head.apply(self._reshape(inputs, top)))

    def _reshape(self, inputs: Floats, top: NDArray[np.bool_]) -> Floats:
        return inputs * top * self._gain(inputs, top)

    @staticmethod
    def _gain(inputs: Floats, top: NDArray[np.bool_]) -> Floats:
        ratio = inputs.sum(axis=1) / np.maximum(inputs.sum(axis=1, where=top), EPSILON)
        # Only a percentile near 100 comes this far, and would overflow.
        return np.asarray(np.exp(np.minimum(ratio, 500)))[:, None]
