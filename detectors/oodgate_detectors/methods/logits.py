"""Detectors that read only the logits."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from oodgate_detectors.detector import LogitDetector, fitter
from oodgate_detectors.options import Between, Count
from oodgate_detectors.stats.arrays import Floats, class_means, dot_rows, largest
from oodgate_detectors.stats.probabilities import energy, log_softmax, softmax
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Msp(LogitDetector):
    """The maximum softmax probability: the classifier's confidence in its answer.

    The score is `max_c p_c`, where `p` is the softmax of the logits.

    Hendrycks and Gimpel, "A Baseline for Detecting Misclassified and Out-of-Distribution Examples
    in Neural Networks", ICLR 2017.
    """

    name = "msp"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(softmax(self._logits(features, logits)).max(axis=1))


@dataclass(frozen=True, eq=False)
class MaxLogit(LogitDetector):
    """The maximum logit: the classifier's evidence for its answer, before the softmax.

    The score is `max_c l_c`, where `l_c` is the logit of class c.

    Hendrycks et al., "Scaling Out-of-Distribution Detection for Real-World Settings", ICML 2022.
    """

    name = "max-logit"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(self._logits(features, logits).max(axis=1))


@dataclass(frozen=True, eq=False)
class Energy(LogitDetector):
    """The energy score: a smooth maximum of the logits.

    The score is `log(sum_c exp(l_c))`, where `l_c` is the logit of class c.

    Liu, Wang, Owens and Li, "Energy-based Out-of-distribution Detection", NeurIPS 2020.
    """

    name = "energy"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return energy(self._logits(features, logits))


@dataclass(frozen=True, eq=False)
class KlMatching(LogitDetector):
    """KL matching: how closely the probabilities match those that are usual for some class.

    The score is `-min_c KL(p || q_c)`. Here `KL` is the Kullback-Leibler divergence, `p` is the
    softmax of the logits, and `q_c` is the mean `p` of the known images predicted as class c.

    Hendrycks et al., "Scaling Out-of-Distribution Detection for Real-World Settings", ICML 2022.
    """

    name = "kl-matching"

    log_templates: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        """Average the probabilities for each predicted class. There are no options.

        Args:
            training: The known images' features and labels.
        """
        cls._require_classes(training)
        probabilities = softmax(training.logits(training.sample))
        predicted = probabilities.argmax(axis=1)
        templates = class_means(probabilities, predicted, training.class_count)
        return cls(training.head, np.log(np.maximum(templates[np.unique(predicted)], 1e-300)))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        logs = log_softmax(self._logits(features, logits))
        probabilities = np.exp(logs)
        closest = dot_rows(probabilities, self.log_templates).max(axis=1)
        return np.asarray(closest - np.vecdot(probabilities, logs))


@dataclass(frozen=True, eq=False)
class Gen(LogitDetector):
    """GEN: minus a generalised entropy of the probabilities, which magnifies small doubts.

    The score is `-sum_c (p_c (1 - p_c))^gamma` over the `top` most probable classes, where `p` is
    the softmax of the logits.

    Liu, Lochman and Zach, "GEN: Pushing the Limits of Softmax-Based Out-of-Distribution Detection",
    CVPR 2023.
    """

    name = "gen"

    @classmethod
    @fitter
    def fit(
        cls,
        training: Training,
        *,
        gamma: Annotated[float, Between(0.001, 1)] = 0.1,
        top: Count = 100,
    ) -> Self:
        """Keep the training data's head.

        Args:
            training: The known images' features and labels.
            gamma: The exponent. A smaller one gives small probabilities more weight.
            top: How many of the most probable classes are summed.
        """
        cls._require_classes(training)
        return cls(training.head)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        probabilities = softmax(self._logits(features, logits))
        rising = largest(probabilities, probabilities.shape[1])
        rest = 1 - rising
        # For a top probability near 1, `1 - p` is rounding noise that a small power would magnify.
        # The sum of the other probabilities is accurate.
        rest[:, -1] = rising[:, :-1].sum(axis=1)
        terms = (rising * rest)[:, -self.options["top"] :] ** self.options["gamma"]
        return np.asarray(-terms.sum(axis=1))
