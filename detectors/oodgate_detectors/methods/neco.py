"""NECO."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import LogitDetector, fitter
from oodgate_detectors.options import Share
from oodgate_detectors.stats.arrays import (
    EPSILON,
    Floats,
    dot_rows,
    feature_rows,
    lengths,
    principal_axes,
)
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Neco(LogitDetector):
    """`max l` times the share of standardised `h`'s norm that lies in the top components.

    They are the fewest that explain a share `variance` of it.
    """

    name = "neco"

    mean: Floats
    deviation: Floats
    axes: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training, *, variance: Share = 0.9) -> Self:
        cls._require_classes(training)
        rows = feature_rows(training.sample.features)
        mean, deviation = rows.mean(axis=0), rows.std(axis=0)
        deviation[np.ptp(rows, axis=0) == 0] = 1
        variances, axes = principal_axes((rows - mean) / deviation)
        count = 1 + np.searchsorted(variances.cumsum(), variance * variances.sum())
        return cls(training.head, mean, deviation, np.ascontiguousarray(axes[:, :count].T))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        standard = (features - self.mean) / self.deviation
        share = lengths(dot_rows(standard, self.axes)) / np.maximum(lengths(standard), EPSILON)
        return np.asarray(self._logits(features, logits).max(axis=1) * share)
