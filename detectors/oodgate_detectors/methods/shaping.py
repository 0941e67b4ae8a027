"""Detectors that reshape the feature before the head, and score the energy of the new logits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.options import Percentile, Share
from oodgate_detectors.stats.arrays import EPSILON, Floats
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
