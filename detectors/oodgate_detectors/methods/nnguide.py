"""Nearest-neighbour guidance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oodgate_detectors.detector import LogitDetector, fitter
from oodgate_detectors.options import Count
from oodgate_detectors.stats.arrays import Floats, Stored, dot_rows, feature_rows, largest
from oodgate_detectors.stats.probabilities import energy
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class NnGuide(LogitDetector):
    """`E` times the mean of the `k` largest `E_i cos(h, h_i)` over a `bank` of images.

    The default bank is as large as the paper's 1% of ImageNet.
    """

    name = "nnguide"
    keeps_features = True

    guides: Stored

    @classmethod
    @fitter
    def fit(cls, training: Training, *, k: Count = 10, bank: Count = 12_800) -> Self:
        cls._require_classes(training)
        rows = training.sample_of(bank)
        guides = feature_rows(rows.features, unit=True) * energy(training.logits(rows))[:, None]
        return cls(training.head, guides.astype(np.float32))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        guided = dot_rows(feature_rows(features, unit=True), self._guides)
        guidance = largest(guided, self.options["k"]).mean(axis=1)
        return np.asarray(energy(self._logits(features, logits)) * guidance)

    @cached_property
    def _guides(self) -> Floats:
        return self.guides.astype(np.float64)
