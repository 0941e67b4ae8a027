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
    """ReAct: the energy score after clipping unusually large activations.

    The score is `logsumexp(W min(h, t) + b)`. Here `h` is the head's input, `W` and `b` are its
    weight and bias, and `t` is a quantile of all the known images' activations.

    Sun, Guo and Li, "ReAct: Out-of-distribution Detection With Rectified Activations", NeurIPS
    2021.
    """

    name = "react"

    head: Head
    ceiling: float

    @classmethod
    @fitter
    def fit(cls, training: Training, *, quantile: Share = 0.99) -> Self:
        """Find the value at which activations are clipped.

        Args:
            training: The known images' features and labels.
            quantile: The share of the known images' activations that stay unclipped.
        """
        head = cls._linear_head(training)
        return cls(head, float(np.quantile(head.inputs(training.sample.features), quantile)))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return energy(self.head.apply(np.minimum(self.head.inputs(features), self.ceiling)))


@dataclass(frozen=True, eq=False)
class AshS(Detector):
    """ASH-S: the energy score after keeping only the largest activations, and scaling them up.

    The score is `logsumexp(W x + b)`, where `W` and `b` are the head's weight and bias. `x` is the
    head's input with its entries above a percentile multiplied by `exp(s1 / s2)`, and the rest set
    to 0. `s1` is the sum of all entries, and `s2` is the sum of those above the percentile.

    Djurisic, Bozanic, Ashok and Liu, "Extremely Simple Activation Shaping for Out-of-Distribution
    Detection", ICLR 2023.
    """

    name = "ash-s"

    head: Head

    @classmethod
    @fitter
    def fit(cls, training: Training, *, percentile: Percentile = 90) -> Self:
        """Keep the head, after checking that the features follow a ReLU.

        Args:
            training: The known images' features and labels.
            percentile: The percentage of each feature's entries that are set to 0.
        """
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
        # The cap prevents an overflow, which only a percentile near 100 could cause.
        return np.asarray(np.exp(np.minimum(ratio, 500)))[:, None]


@dataclass(frozen=True, eq=False)
class AshB(AshS):
    """ASH-B: the energy score after keeping only the largest activations, and making them equal.

    The score is `logsumexp(W x + b)`, where `W` and `b` are the head's weight and bias. `x` is the
    head's input with its k entries above a percentile set to `s / k`, and the rest set to 0. `s` is
    the sum of all entries.

    Djurisic, Bozanic, Ashok and Liu, "Extremely Simple Activation Shaping for Out-of-Distribution
    Detection", ICLR 2023.
    """

    name = "ash-b"

    @classmethod
    @fitter
    def fit(cls, training: Training, *, percentile: Percentile = 65) -> Self:
        """Keep the head, after checking that the features follow a ReLU.

        Args:
            training: The known images' features and labels.
            percentile: The percentage of each feature's entries that are set to 0.
        """
        return cls._on_activations(training)

    def _reshape(self, inputs: Floats, top: NDArray[np.bool_]) -> Floats:
        return np.asarray(top * inputs.sum(axis=1, keepdims=True) / top.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Scale(AshS):
    """SCALE: the energy score after scaling all activations by ASH-S's factor, and dropping none.

    The score is `logsumexp(W h exp(s1 / s2) + b)`. Here `h` is the head's input, `W` and `b` are
    its weight and bias, `s1` is the sum of `h`, and `s2` is the sum of its entries above a
    percentile.

    Xu, Chen, Franchi and Yao, "Scaling for Training Time and Post-hoc Out-of-distribution Detection
    Enhancement", ICLR 2024.
    """

    name = "scale"

    @classmethod
    @fitter
    def fit(cls, training: Training, *, percentile: Percentile = 85) -> Self:
        """Keep the head, after checking that the features follow a ReLU.

        Args:
            training: The known images' features and labels.
            percentile: The percentage of each feature's entries that are left out of `s2`.
        """
        return cls._on_activations(training)

    def _reshape(self, inputs: Floats, top: NDArray[np.bool_]) -> Floats:
        return inputs * self._gain(inputs, top)
