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
    """fDBD: how far the feature lies from the classifier's decision boundaries.

    The score is `sum_c (|l_t - l_c| / |w_t - w_c|) / |h - m|`, over the classes c other than the
    predicted class t. Here `h` is the head's input, `m` is its mean over the known images, and
    `l_c` and `w_c` are the logit and the weight vector of class c.

    Liu and Qin, "Fast Decision Boundary based Out-of-Distribution Detector", ICML 2024.
    """

    name = "fdbd"

    head: Head
    mean: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        """Keep the head, and compute the mean of its inputs. There are no options.

        Args:
            training: The known images' features and labels.
        """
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
