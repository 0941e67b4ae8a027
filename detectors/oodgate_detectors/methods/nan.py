"""The negative-aware norm."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.stats.arrays import Floats
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Nan(Detector):
    """The negative-aware norm: the mean size of the activations that are not zero.

    The score is `sum_i |h_i|` divided by the number of non-zero `h_i`, where `h` is the feature.

    Park, Chai, Yoon and Teoh, "Understanding the Feature Norm for Out-of-Distribution Detection",
    ICCV 2023.
    """

    name = "nan"

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        """Check that the features follow a ReLU. There are no options.

        Args:
            training: The known images' features and labels.
        """
        cls._require_activations(training)
        return cls()

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(np.abs(features).sum(axis=1) / np.count_nonzero(features, axis=1))
