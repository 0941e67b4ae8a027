"""The softmax-scaled cosine."""

from dataclasses import dataclass
from typing import Self

from oodgate_detectors.detector import fitter
from oodgate_detectors.methods.mcm import Mcm
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Ssc(Mcm):
    """The largest entry of the softmax of `cos(h, w_c)`, where `w_c` is a row of `W`."""

    name = "ssc"

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        return cls(cls._linear_head(training).weight)
