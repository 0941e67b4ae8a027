"""SCALE."""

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
class Scale(AshS):
    """The energy once all of `h` is times ASH-S's `exp(s1 / s2)`."""

    name = "scale"

    @classmethod
    @fitter
    def fit(cls, training: Training, *, percentile: Percentile = 85) -> Self:
        return cls._on_activations(training)

    def _reshape(self, inputs: Floats, top: NDArray[np.bool_]) -> Floats:
        return inputs * self._gain(inputs, top)
