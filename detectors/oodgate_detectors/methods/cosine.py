"""Detectors that score the cosine between a feature and one vector for each class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.stats.arrays import Floats, cosines
from oodgate_detectors.stats.probabilities import softmax
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Cosine(Detector):
    """The cosine similarity to the nearest class mean.

    The score is `max_c cos(h, m_c)`, where `h` is the feature and `m_c` is its mean over class c.

    It is a baseline in Müller and Hein, "Mahalanobis++: Improving OOD Detection via Feature
    Normalization", ICML 2025.
    """

    name = "cosine"

    centres: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        """Compute the class means. There are no options.

        Args:
            training: The known images' features and labels.
        """
        return cls(training.moments(unit=False).means)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(cosines(features, self.centres).max(axis=1))


@dataclass(frozen=True, eq=False)
class Mcm(Cosine):
    """Maximum concept matching, with class means in place of the paper's text embeddings.

    The score is the largest entry of the softmax over classes of `cos(h, m_c)`, where `h` is the
    feature and `m_c` is its mean over class c.

    Ming et al., "Delving into Out-of-Distribution Detection with Vision-Language Representations",
    NeurIPS 2022.
    """

    name = "mcm"

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        """Compute the class means. There are no options.

        Args:
            training: The known images' features and labels, in at least two classes.
        """
        cls._require_classes(training)
        return super().fit(training)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(softmax(cosines(features, self.centres)).max(axis=1))


@dataclass(frozen=True, eq=False)
class Ssc(Mcm):
    """The softmax of scaled cosines: how clearly the feature points along one class's weights.

    The score is the largest entry of the softmax over classes of `cos(h, w_c)`, where `h` is the
    feature and `w_c` is the head's weight vector for class c. The scale is fixed at 1.

    Techapanurak, Suganuma and Okatani, "Hyperparameter-Free Out-of-Distribution Detection Using
    Cosine Similarity", ACCV 2020.
    """

    name = "ssc"

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        """Keep the head's weights. There are no options.

        Args:
            training: The known images' features and labels.
        """
        return cls(cls._linear_head(training).weight)
