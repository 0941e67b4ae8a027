"""Virtual-logit matching."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.options import Count
from oodgate_detectors.stats.arrays import Floats, dot_rows, principal_axes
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
