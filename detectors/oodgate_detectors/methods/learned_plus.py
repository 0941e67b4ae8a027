"""The learned gate, fed with other detectors' scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.methods.contrast import Contrast
from oodgate_detectors.methods.learned import Learned
from oodgate_detectors.methods.mahalanobis_plus_plus import MahalanobisPlusPlus
from oodgate_detectors.methods.margin import Margin
from oodgate_detectors.stats.arrays import EPSILON, Floats, largest
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.probabilities import energy, softmax
from oodgate_detectors.training.training import Training

TOP_CLASSES = 3
# With fewer, a fold's distances are too unlike the whole fit's to learn from.
FEWEST_A_CLASS = 5


@dataclass(frozen=True, eq=False)
class LearnedPlus(Learned):
    """A perceptron's log odds, from the top three of `p` and four scores.

    They are Mahalanobis++, contrast, margin and energy. No input says which class is on top, so
    it cannot learn that the sample unknowns happen to resemble one.
    """

    name = "learned+"

    metric: Metric
    margin: Margin

    @classmethod
    def _reader(cls, training: Training) -> Self:
        if np.median(training.whole.counts) < FEWEST_A_CLASS and not training.validation:
            raise DetectorError(
                f"{cls.name} needs {FEWEST_A_CLASS} images in most classes: add images, or use "
                "another detector"
            )
        return cls(
            training.head, None, MahalanobisPlusPlus.fit(training).metric, Margin.fit(training)
        )

    def _inputs(self, features: Floats, logits: Floats) -> Floats:
        distances = self.metric.distances(features)
        return np.column_stack(
            [
                largest(softmax(logits), TOP_CLASSES),
                np.log(distances.min(axis=1) + EPSILON),
                Contrast.rule(distances),
                self.margin._score(features, logits),
                energy(logits),
            ]
        )
