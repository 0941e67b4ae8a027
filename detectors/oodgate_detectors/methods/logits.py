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
    """`max p`."""

    name = "msp"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(softmax(self._logits(features, logits)).max(axis=1))


@dataclass(frozen=True, eq=False)
class MaxLogit(LogitDetector):
    """`max l`."""

    name = "max-logit"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return np.asarray(self._logits(features, logits).max(axis=1))


@dataclass(frozen=True, eq=False)
class Energy(LogitDetector):
    """`E`."""

    name = "energy"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return energy(self._logits(features, logits))


@dataclass(frozen=True, eq=False)
class KlMatching(LogitDetector):
    """`-min_c KL(p, q_c)`, where `q_c` is the mean `p` of the images predicted as c."""

    name = "kl-matching"

    log_templates: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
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
    """Minus the sum, over the `top` most probable classes, of `p^gamma (1 - p)^gamma`."""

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
        cls._require_classes(training)
        return cls(training.head)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        probabilities = softmax(self._logits(features, logits))
        rising = largest(probabilities, probabilities.shape[1])
        rest = 1 - rising
        # Near 1 the difference is rounding noise, which a small power would blow up.
        rest[:, -1] = rising[:, :-1].sum(axis=1)
        terms = (rising * rest)[:, -self.options["top"] :] ** self.options["gamma"]
        return np.asarray(-terms.sum(axis=1))
