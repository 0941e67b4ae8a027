"""How well scores separate known rows from unknown ones. Known is always the positive class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.stats.arrays import Floats

KEPT_SHARE = 0.95
RESAMPLES = 400
# Resampling merges neighbouring scores down to this many levels.
MOST_LEVELS = 1000


class Estimate(NamedTuple):
    """A measured share, with its 95% interval.

    Args:
        value: The share, from 0 to 1.
        low: The lower end of the interval.
        high: The upper end of the interval.
    """

    value: float
    low: float
    high: float


class Separation(NamedTuple):
    """How well scores separate known images from unknown ones.

    Args:
        fpr95: The share of unknown images accepted by the highest threshold that accepts 95% of
            known ones. A score equal to the threshold is accepted.
        auroc: The area under the ROC curve.
        aupr: The average precision, with known images as the positive class.
    """

    fpr95: Estimate
    auroc: Estimate
    aupr: Estimate


def share(hits: ArrayLike) -> Estimate:
    """Return the share of true values, with Clopper and Pearson's exact 95% interval.

    Args:
        hits: One truth value for each image. There must be at least one.
    """
    from scipy.stats import binomtest

    count, total = np.count_nonzero(hits), np.size(hits)
    if not total:
        raise DetectorError("an empty set has no share")
    low, high = binomtest(count, total).proportion_ci()
    return Estimate(float(count / total), float(low), float(high))


def separation(known: ArrayLike, unknown: ArrayLike) -> Separation:
    """Return FPR@95, AUROC and AUPR, with intervals from a seeded Bayesian bootstrap.

    Args:
        known: The scores of known images.
        unknown: The scores of unknown images.
    """
    counts = _counts_by_level(known, unknown)
    starts = np.unique(np.linspace(0, counts.shape[1], MOST_LEVELS, endpoint=False).astype(int))
    merged = np.pad(np.add.reduceat(counts, starts, axis=1), [(0, 0), (1, 1)])
    # Add half a row at each extreme, or a small set without mistakes would seem sure to make none.
    prior = merged.copy()
    prior[1, [0, -1]] = prior[0, -1] = 0.5
    weights = np.random.default_rng(0).standard_gamma(prior[:, None], (2, RESAMPLES, len(prior.T)))
    values = _figures(*counts)
    spread = np.quantile(_figures(*weights), [0.025, 0.975], axis=1) - _figures(*merged)
    lows, highs = (
        np.clip(values + np.minimum(spread[0], 0), 0, 1),
        values + np.maximum(spread[1], 0),
    )
    return Separation(*map(Estimate, values.tolist(), lows.tolist(), highs.clip(0, 1).tolist()))


def point_figures(known: ArrayLike, unknown: ArrayLike) -> Floats:
    """Return FPR@95, AUROC and AUPR as `separation` does, without the cost of their intervals.

    Args:
        known: The scores of known images.
        unknown: The scores of unknown images.
    """
    return _figures(*_counts_by_level(known, unknown))


def roc_curve(known: ArrayLike, unknown: ArrayLike) -> tuple[Floats, Floats]:
    """Return the false and the true positive rate at every threshold, from (0, 0) to (1, 1).

    Args:
        known: The scores of known images.
        unknown: The scores of unknown images.
    """
    from sklearn import metrics

    sides = _checked_scores(known, unknown)
    is_known = np.repeat([1, 0], [len(side) for side in sides])
    fpr, tpr, _ = metrics.roc_curve(is_known, np.concatenate(sides), drop_intermediate=False)
    return fpr, tpr


def _checked_scores(known: ArrayLike, unknown: ArrayLike) -> list[Floats]:
    sides = [np.asarray(side, np.float64).ravel() for side in (known, unknown)]
    if not all(len(side) and np.isfinite(side).all() for side in sides):
        raise DetectorError("give at least one known and one unknown score, and only finite ones")
    return sides


def _counts_by_level(known: ArrayLike, unknown: ArrayLike) -> Floats:
    """Count the known and the unknown rows at each distinct score, from the highest down."""
    sides = _checked_scores(known, unknown)
    levels, places = np.unique(-np.concatenate(sides), return_inverse=True)
    parts = np.split(places, [len(sides[0])])
    return np.array([np.bincount(part, minlength=len(levels)) for part in parts], np.float64)


def _figures(known: Floats, unknown: Floats) -> Floats:
    """Return FPR@95, AUROC and AUPR from the weight at each score level, along the last axis."""
    true, false = known.cumsum(axis=-1), unknown.cumsum(axis=-1)
    positives, negatives = true[..., -1], false[..., -1]
    level = np.argmax(true >= (KEPT_SHARE - 1e-12) * true[..., -1:], axis=-1, keepdims=True)
    fpr = np.take_along_axis(false, level, axis=-1)[..., 0] / negatives
    auroc = np.vecdot(unknown, true - known / 2) / (positives * negatives)
    aupr = np.vecdot(known, true / np.maximum(true + false, 1e-300)) / positives
    return np.array([fpr, auroc, aupr])
