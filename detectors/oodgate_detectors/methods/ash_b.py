"""ASH-B."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodgate_detectors.detector import fitter
from oodgate_detectors.methods.ash_s import AshS
from oodgate_detectors.options import Percentile
from oodgate_detectors.stats.arrays import Floats
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class AshB(AshS):
    """The energy once `h`'s entries above a `percentile` share its sum equally, the rest 0."""

    name = "ash-b"

    @classmethod
    @fitter
    def fit(cls, training: Training, *, percentile: Percentile = 65) -> Self:
        return cls._on_activations(training)

    def _reshape(self, inputs: Floats, top: NDArray[np.bool_]) -> Floats:
        return np.asarray(top * inputs.sum(axis=1, keepdims=True) / top.sum(axis=1, keepdims=True))
