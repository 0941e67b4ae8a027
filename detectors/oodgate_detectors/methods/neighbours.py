"""Detectors that compare a feature with stored features of known images."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, LogitDetector, fitter
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.options import Count
from oodgate_detectors.stats.arrays import Array, Floats, dot_rows, feature_rows, largest
from oodgate_detectors.stats.probabilities import energy
from oodgate_detectors.training.training import Training

# The paper takes the 1,000th neighbour among 1.28 million images.
IMAGES_PER_NEIGHBOUR = 1281


@dataclass(frozen=True, eq=False)
class Knn(Detector):
    """Deep nearest neighbours: the distance to the k-th nearest known image.

    The score is `-|u - u_k|^2`, where `u` is the feature at length one and `u_k` is its k-th
    nearest neighbour among the known images' features, also at length one.

    Sun, Ming, Zhu and Li, "Out-of-Distribution Detection with Deep Nearest Neighbors", ICML 2022.
    """

    name = "knn"
    keeps_features = True

    bank: Array

    @classmethod
    @fitter
    def fit(cls, training: Training, *, k: Count | None = None) -> Self:
        """Store the known images' features, or a sample of about 50,000 of them.

        Args:
            training: The known images' features and labels.
            k: Which neighbour is measured. None takes the number of stored images divided by 1,281
                and rounded up, which is the paper's ratio.
        """
        bank = feature_rows(training.sample.features, unit=True)
        if k and k > len(bank):
            raise DetectorError(f"knn's k is {k}, and a fit has only {len(bank)} images")
        return cls(bank.astype(np.float32))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        k = self.options["k"] or math.ceil(len(self.bank) / IMAGES_PER_NEIGHBOUR)
        nearest = largest(dot_rows(feature_rows(features, unit=True), self._bank), k)
        return 2 * nearest[:, 0] - 2

    @cached_property
    def _bank(self) -> Floats:
        return feature_rows(self.bank, unit=True)


@dataclass(frozen=True, eq=False)
class NnGuide(LogitDetector):
    """Nearest-neighbour guidance: the energy score, weighted by likeness to confident images.

    The score is `E` times the mean of the k largest `E_i cos(h, h_i)`. Here `h` is the feature and
    `E` the logsumexp of its logits, and `h_i` and `E_i` are the same for each stored known image.

    Park, Jung and Teoh, "Nearest Neighbor Guidance for Out-of-Distribution Detection", ICCV 2023.
    """

    name = "nnguide"
    keeps_features = True

    guides: Array

    @classmethod
    @fitter
    def fit(cls, training: Training, *, k: Count = 10, bank: Count = 12_800) -> Self:
        """Store a sample of the known images' features, each scaled by its energy score.

        Args:
            training: The known images' features and labels.
            k: How many neighbours are averaged.
            bank: About how many images are stored. The default is the paper's 1% of ImageNet.
        """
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
