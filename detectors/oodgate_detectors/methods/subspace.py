"""Detectors that measure how much of a feature lies in the known images' principal subspace."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, LogitDetector, fitter
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.options import Count, Share
from oodgate_detectors.stats.arrays import (
    EPSILON,
    Floats,
    dot_rows,
    feature_rows,
    lengths,
    principal_axes,
)
from oodgate_detectors.stats.head import Head
from oodgate_detectors.stats.probabilities import energy
from oodgate_detectors.training.training import Training


@dataclass(frozen=True, eq=False)
class Vim(Detector):
    """`E - a r`, where `r` is the norm of `h - o` outside its top `dimensions` eigenvectors.

    `o = -pinv(W) b`, and `a` is the mean top logit over the mean `r`. `dimensions` is the paper's
    for the width, but at most half the number of images.
    """

    name = "vim"

    head: Head
    origin: Floats
    axes: Floats
    weight: float

    @classmethod
    @fitter
    def fit(cls, training: Training, *, dimensions: Count | None = None) -> Self:
        head, width = cls._linear_head(training), training.width
        inputs = head.inputs(training.sample.features)
        origin = -np.linalg.pinv(head.weight, rtol=1e-10) @ head.bias
        _, axes = principal_axes(inputs - origin)
        published = 1000 if width >= 2048 else 512 if width >= 768 else width // 2
        dimensions = dimensions or min(published, len(inputs) // 2, axes.shape[1] - 1)
        if dimensions >= axes.shape[1]:
            raise DetectorError(f"vim needs dimensions under {axes.shape[1]}, all that h spans")
        top = np.ascontiguousarray(axes[:, :dimensions].T)
        top_logit = head.apply(inputs).max(axis=1).mean()
        if top_logit <= 0:
            raise DetectorError("vim would invert, since this head's top logits are negative")
        return cls(head, origin, top, float(top_logit / _residuals(inputs - origin, top).mean()))

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        inputs = self.head.inputs(features)
        residuals = _residuals(inputs - self.origin, self.axes)
        return energy(self.head.apply(inputs)) - self.weight * residuals


def _residuals(rows: Floats, axes: Floats) -> Floats:
    inside = dot_rows(rows, axes)
    return np.asarray(np.sqrt(np.maximum(np.vecdot(rows, rows) - np.vecdot(inside, inside), 0)))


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
