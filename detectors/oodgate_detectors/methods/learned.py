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
# With fewer, a fold's distances are too unlike the whole fit's to learn from.
FEWEST_PER_CLASS = 5


@dataclass(frozen=True, eq=False)
class Learned(LogitDetector):
    """A perceptron's log odds, from `p`. It learns from held-out known images and from outliers."""

    name = "learned"
    learns_from_held_out = True

    perceptron: Perceptron | None

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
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
        """Each fold's inputs come from a fit without it, and so does the perceptron."""
        known, unknown = self._examples(training)
        places = {id(split): place for place, split in enumerate(training.held_out)}

        def score(split: HeldOutRows) -> Floats:
            place = places[id(split)]
            others = np.concatenate(known[:place] + known[place + 1 :])
            return Perceptron.fit(others, unknown)(known[place])

        return gather(training.held_out, score)

    @classmethod
    def _without_perceptron(cls, training: Training) -> Self:
        """All but the perceptron."""
        return cls(training.head, None)

    @classmethod
    def _examples(cls, training: Training) -> tuple[list[Floats], Floats]:
        """The inputs of each fold's known rows, and of the outliers."""

        def inputs(data: Training, *parts: Rows) -> list[Floats]:
            rows = Rows.join(parts)
            joined = cls._without_perceptron(data)._inputs(
                feature_rows(rows.features), data.logits(rows)
            )
            return np.split(joined, [len(parts[0])])

        def compute() -> tuple[list[Floats], Floats]:
            assert training.outliers
            outliers, splits = training.outliers, training.held_out
            # Both sides go through the same fits, or it would learn to tell the fits apart.
            pairs = (inputs(*split, outliers[n :: len(splits)]) for n, split in enumerate(splits))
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
    """A perceptron's log odds, from the top three of `p` and four scores.

    They are Mahalanobis++, contrast, margin and energy. No input says which class is on top, so
    it cannot learn that the sample unknowns happen to resemble one.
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
