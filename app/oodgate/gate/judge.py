"""The fitted maths that turns a backbone's outputs into labels and scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oodgate.errors import BackboneError
from oodgate.runtime.interface import Outputs
from oodgate_detectors import Detector, DetectorError, Head, MahalanobisPlusPlus, Metric
from oodgate_detectors.stats.arrays import Floats, Ints, blocks


class Measures(NamedTuple):
    """The deciding detector's scores (n,), and the logits and squared distances (n, K)."""

    scores: Floats
    logits: Floats
    distances: Floats


@dataclass(frozen=True, eq=False)
class Judge:
    """`metric` is Mahalanobis++'s, whichever detector decides. No `head`: the backbone's labels."""

    metric: Metric
    head: Head | None
    detector: Detector

    def measure(self, outputs: Outputs) -> Measures:
        features = outputs.features.astype(np.float64)
        try:
            distances = self.metric.distances(features)
        except DetectorError as error:
            raise BackboneError(f"{error}: try --dtype fp32") from error
        logits = self.head.logits(features) if self.head else outputs.logits.astype(np.float64)
        if not np.isfinite(logits).all():
            raise BackboneError("the logits are not finite: try --dtype fp32")
        if self.detector.name == MahalanobisPlusPlus.name:
            return Measures(MahalanobisPlusPlus.rule(distances), logits, distances)
        scores = self.detector.score(features, logits)
        if not np.isfinite(scores).all():
            raise BackboneError(f"{self.detector.name}'s score is not finite: use another detector")
        return Measures(scores, logits, distances)

    def assess(self, outputs: Outputs) -> tuple[Floats, Ints]:
        """Each image's score and predicted class, in bounded memory."""
        parts = (self.measure(outputs.at(rows)) for rows in blocks(len(outputs.features)))
        scores, predicted = zip(*((p.scores, p.logits.argmax(axis=1)) for p in parts), strict=True)
        return np.concatenate(scores), np.concatenate(predicted)
