"""The fast decision-boundary detector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.stats.arrays import EPSILON, Floats, lengths, squared_distances
from oodgate_detectors.stats.head import Head
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Fdbd(Detector):
    """The sum over classes of `|l_c - l_top| / |w_c - w_top|`, over `|h - mean|`."""

    name = "fdbd"

    head: Head
    mean: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        head = cls._linear_head(training)
        means = training.moments(unit=head.unit).means
        return cls(head, np.average(means, axis=0, weights=training.counts))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        inputs = self.head.inputs(features)
        logits = self.head.apply(inputs)
        gaps = logits.max(axis=1, keepdims=True) - logits
        reach = (gaps / self._weight_distances[logits.argmax(axis=1)]).sum(axis=1)
        return np.asarray(reach / np.maximum(lengths(inputs - self.mean), EPSILON))

    @cached_property
    def _weight_distances(self) -> Floats:
        distances = np.sqrt(squared_distances(self.head.weight, self.head.weight))
        return np.where(distances > 0, distances, np.inf)
