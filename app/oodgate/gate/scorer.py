"""The fitted maths that turns a backbone's outputs into scores and predicted classes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oodgate.errors import BackboneError
from oodgate.gate.blanks import BlankRule
from oodgate.options import argument
from oodgate.runtime.interface import ImageOutputs
from oodgate_detectors import Detector, DetectorError, Head, MahalanobisPlusPlus, Metric
from oodgate_detectors.stats.arrays import Floats, Ints, blocks


class Scores(NamedTuple):
    """The deciding detector's scores (n,), and the logits and squared distances (n, K)."""

    scores: Floats
    logits: Floats
    distances: Floats


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores and labels images, given their features.

    `detector` gives the score that decides. `metric` gives the Mahalanobis++ distances, which every
    verdict reports. `head` gives the labels; if it is None, the backbone's own head does.
    """

    metric: Metric
    head: Head | None
    detector: Detector
    blanks: BlankRule | None = None

    def score(self, outputs: ImageOutputs) -> Scores:
        features = outputs.features.astype(np.float64)
        try:
            distances = self.metric.distances(features)
        except DetectorError as error:
            raise BackboneError(f"{error}: try {argument('dtype', 'fp32')}") from error
        logits = self.head.logits(features) if self.head else outputs.logits.astype(np.float64)
        if not np.isfinite(logits).all():
            raise BackboneError(f"the logits are not finite: try {argument('dtype', 'fp32')}")
        if self.detector.name == MahalanobisPlusPlus.name:
            scores = MahalanobisPlusPlus.rule(distances)
        else:
            scores = self.detector.score(features, logits)
        if not np.isfinite(scores).all():
            raise BackboneError(f"{self.detector.name}'s score is not finite: use another detector")
        if self.blanks:
            scores = self.blanks.apply(scores, outputs.tones)
        return Scores(scores, logits, distances)

    def predict(self, outputs: ImageOutputs) -> tuple[Floats, Ints]:
        """Return each image's score and predicted class, using bounded memory."""
        parts = (self.score(outputs.at(rows)) for rows in blocks(len(outputs.features)))
        scores, predicted = zip(*((p.scores, p.logits.argmax(axis=1)) for p in parts), strict=True)
        return np.concatenate(scores), np.concatenate(predicted)
