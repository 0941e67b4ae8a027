"""The geometry of the report's charts, in a square from 0 to 100 with y running down."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oodgate.fitting.scored_images import ScoredImages
from oodgate_detectors import roc_curve
from oodgate_detectors.stats.arrays import Floats

BINS = 40
ROC_POINTS = 400
# A few extreme scores would squeeze the rest into one bin, so they join the outer ones.
CLIPPED_SHARE = 0.01


class Histograms(NamedTuple):
    outlines: list[str]
    threshold: float
    ticks: list[str]


def histograms(sets: Sequence[ScoredImages], thresholds: Floats, *, per_class: bool) -> Histograms:
    """Outline each set's scores. With a threshold for each class, they are relative to it."""
    values = [each.margins(thresholds) if per_class else each.scores for each in sets]
    threshold = 0.0 if per_class else float(thresholds[0])
    ends = [
        threshold,
        *np.ravel([np.quantile(v, [CLIPPED_SHARE, 1 - CLIPPED_SHARE]) for v in values]),
    ]
    edges = np.histogram_bin_edges(ends, BINS)
    low, high = edges[0], edges[-1]
    shares = [np.histogram(v.clip(low, high), edges)[0] / len(v) for v in values]
    across = np.linspace(0, 1, BINS + 1).repeat(2)
    return Histograms(
        [_points(across, np.pad(each.repeat(2) / np.max(shares), 1)) for each in shares],
        100 * (threshold - low) / (high - low),
        [f"{tick:.4g}" for tick in np.linspace(low, high, 5)],
    )


def roc_outline(known: ScoredImages, unknown: ScoredImages) -> str:
    fpr, tpr = roc_curve(known.scores, unknown.scores)
    kept = np.unique(np.searchsorted(fpr + tpr, np.linspace(0, 2, ROC_POINTS)))
    return _points(fpr[kept], tpr[kept])


def _points(across: Floats, up: Floats) -> str:
    return " ".join(f"{100 * x:.2f},{100 * (1 - y):.2f}" for x, y in zip(across, up, strict=True))
