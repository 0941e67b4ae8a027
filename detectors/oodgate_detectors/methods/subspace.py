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
    """Virtual-logit matching: the energy score, less a penalty for leaving the known subspace.

    The score is `logsumexp(W h + b) - a r`. Here `h` is the head's input, and `W` and `b` are its
    weight and bias. `r` is the norm of the part of `h - o` that lies outside the known images' top
    principal axes about the origin `o = -pinv(W) b`. `a` is the known images' mean top logit
    divided by their mean `r`.

    Wang, Li, Feng and Zhang, "ViM: Out-Of-Distribution with Virtual-logit Matching", CVPR 2022.
    """

    name = "vim"

    head: Head
    origin: Floats
    axes: Floats
    weight: float

    @classmethod
    @fitter
    def fit(cls, training: Training, *, dimensions: Count | None = None) -> Self:
        """Find the principal axes, and the weight of the penalty.

        Args:
            training: The known images' features and labels.
            dimensions: How many principal axes are kept. None takes 1,000 for features at least
                2,048 wide, 512 for those at least 768 wide, and otherwise half the width, but never
                more than half the number of images.
        """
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
    """NECO: the maximum logit, weighted by how much of the feature lies in the known subspace.

    The score is `max_c l_c * |A z| / |z|`. Here `l_c` is the logit of class c, `z` is the feature
    standardised by the known images' mean and deviation, and `A` projects onto their top principal
    components.

    Ben Ammar et al., "NECO: NEural Collapse Based Out-of-distribution Detection", ICLR 2024.
    """

    name = "neco"

    mean: Floats
    deviation: Floats
    axes: Floats

    @classmethod
    @fitter
    def fit(cls, training: Training, *, variance: Share = 0.9) -> Self:
        """Standardise the features, and find their principal components.

        Args:
            training: The known images' features and labels.
            variance: The share of the variance that the kept components must explain.
        """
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
