"""KL matching."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import LogitDetector, fitter
from oodgate_detectors.stats.arrays import Floats, class_means, dot_rows
from oodgate_detectors.stats.probabilities import log_softmax, softmax
from oodgate_detectors.training.training import Training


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
