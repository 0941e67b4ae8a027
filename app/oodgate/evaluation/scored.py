"""A set of images with one detector's scores, and the figures that follow."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodgate.evaluation.figures import KnownFigures, KnownSet, UnknownFigures, UnknownSet
from oodgate.features.extractor import Extracted
from oodgate_detectors.stats.arrays import Floats, Ints
from oodgate_detectors.stats.metrics import point_figures


@dataclass(frozen=True, eq=False)
class Scored:
    name: str
    images: Extracted
    scores: Floats
    predicted: Ints
    thresholds: Floats

    @property
    def margins(self) -> Floats:
        """How far each score lies above its label's threshold."""
        return self.scores - self.thresholds[self.predicted]

    @property
    def accepted(self) -> NDArray[np.bool_]:
        return self.margins >= 0

    def as_known(self, labels: list[str]) -> KnownSet:
        accepted, right = self.accepted, self.predicted == self.images.classes(labels)
        classes = [
            KnownFigures.of(label, accepted[rows], right[rows])
            for label, rows in class_rows(self.images).items()
        ]
        return KnownSet(**dict(KnownFigures.of(self.name, accepted, right)), classes=classes)

    def as_unknown(self, known: Floats) -> UnknownSet:
        scores, accepted = self.scores, self.accepted
        figures = unknown_set(self.name, self.images, known, scores, accepted)
        figures.classes = [
            UnknownFigures.of(label, known, scores[rows], accepted[rows])
            for label, rows in class_rows(self.images).items()
        ]
        return figures


def unknown_set(
    name: str, images: Extracted, known: Floats, scores: Floats, accepted: NDArray[np.bool_] | None
) -> UnknownSet:
    """Without the figures of each class."""
    by_class = [point_figures(known, scores[rows]) for rows in class_rows(images).values()]
    fpr95, auroc, _ = np.mean(by_class, axis=0)
    whole = UnknownFigures.of(name, known, scores, accepted)
    return UnknownSet(**dict(whole), class_mean_fpr95=fpr95, class_mean_auroc=auroc, classes=[])


def class_rows(images: Extracted) -> dict[str, Ints]:
    labels = images.dataset.labels
    classes = images.classes(labels)
    return {label: np.flatnonzero(classes == index) for index, label in enumerate(labels)}
