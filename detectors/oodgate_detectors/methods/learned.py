"""Detectors that train a classifier to tell known images from sample unknown ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oodgate_detectors.detector import LogitDetector, fitter
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.methods.mahalanobis import MahalanobisPlusPlus
from oodgate_detectors.methods.margin import Contrast, Margin
from oodgate_detectors.stats.arrays import EPSILON, Floats, feature_rows, largest
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.perceptron import Perceptron
from oodgate_detectors.stats.probabilities import energy, softmax
from oodgate_detectors.stats.rows import Rows
from oodgate_detectors.training.training import HeldOutRows, Training, gather

FEWEST_OUTLIERS = 10
TOP_CLASSES = 3
# With fewer images in a class, a fold's distances are too unlike the whole fit's to learn from.
FEWEST_PER_CLASS = 5


@dataclass(frozen=True, eq=False)
class Learned(LogitDetector):
    """The learned gate: a small classifier of known against unknown, on the class probabilities.

    The score is `f(p)`, the log odds that the image is known. Here `p` is the softmax of the
    logits, and `f` is a perceptron with two ReLU hidden layers, trained on held-out known images
    and on sample unknown ones. It can fail on unknowns that are unlike those samples.

    The design follows a description of such a classifier whose author reports 80% accuracy for
    CIFAR-10 against Tiny ImageNet. No paper is known for it.
    """

    name = "learned"
    learns_from_held_out = True
    learns_from_outliers = True

    perceptron: Perceptron | None

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        """Train the perceptron. There are no options.

        Args:
            training: The known images' features and labels, with at least 10 `outliers`.
        """
        cls._require_classes(training)
        if not training.outliers or len(training.outliers) < FEWEST_OUTLIERS:
            raise DetectorError(
                f"{cls.name} trains on sample unknown images: give at least {FEWEST_OUTLIERS} "
                "as outliers"
            )
        known, unknown = cls._examples(training)
        perceptron = Perceptron.fit(np.concatenate(known), unknown)
        return replace(cls._without_perceptron(training), perceptron=perceptron)

    def held_out_scores(self, training: Training) -> Floats:
        """Score each fold with inputs and a perceptron that were both fitted without it.

        Args:
            training: The data that this detector was fitted on.
        """
        known, unknown = self._examples(training)
        places = {id(split): place for place, split in enumerate(training.held_out)}

        def score(split: HeldOutRows) -> Floats:
            place = places[id(split)]
            others = np.concatenate(known[:place] + known[place + 1 :])
            return Perceptron.fit(others, unknown)(known[place])

        return gather(training.held_out, score)

    @classmethod
    def _without_perceptron(cls, training: Training) -> Self:
        """Fit only the parts that compute the perceptron's inputs."""
        return cls(training.head, None)

    @classmethod
    def _examples(cls, training: Training) -> tuple[list[Floats], Floats]:
        """Return the perceptron's inputs for each fold's known rows, and for the outliers."""

        def inputs(data: Training, *parts: Rows) -> list[Floats]:
            rows = Rows.join(parts)
            joined = cls._without_perceptron(data)._inputs(
                feature_rows(rows.features), data.logits(rows)
            )
            return np.split(joined, [len(parts[0])])

        def compute() -> tuple[list[Floats], Floats]:
            assert training.outliers
            outliers, splits = training.outliers, training.held_out
            # Known rows and outliers go through the same fits. Otherwise the perceptron would
            # learn to tell the fits apart.
            pairs = (
                inputs(*split, (split.training.outliers or outliers)[n :: len(splits)])
                for n, split in enumerate(splits)
            )
            known, unknown = zip(*pairs, strict=True)
            return list(known), np.concatenate(unknown)

        return training.remember((cls.name, "examples"), compute)

    def _inputs(self, features: Floats, logits: Floats) -> Floats:
        return softmax(logits)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        if self.perceptron is None:
            raise DetectorError(f"{self.name} lacks its perceptron")
        return self.perceptron(self._inputs(features, self._logits(features, logits)))


@dataclass(frozen=True, eq=False)
class LearnedPlus(Learned):
    """The learned gate, with other detectors' scores among its inputs.

    The score is `f(x)`, the log odds that the image is known, where `f` is a perceptron trained as
    in `Learned`. `x` holds the three largest class probabilities, the logarithm of the smallest
    Mahalanobis++ distance, and the contrast, margin and energy scores. No input says which class is
    on top, so it cannot learn that the sample unknowns happen to resemble one class.

    This detector is oodgate's own, and has no paper.
    """

    name = "learned+"

    metric: Metric
    margin: Margin

    @classmethod
    def _without_perceptron(cls, training: Training) -> Self:
        if np.median(training.whole.counts) < FEWEST_PER_CLASS and not training.validation:
            raise DetectorError(
                f"{cls.name} needs {FEWEST_PER_CLASS} images in most classes: add images, or use "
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
