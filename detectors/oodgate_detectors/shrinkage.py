"""Choosing how far to shrink the covariance, from known classes alone."""

import numpy as np
from numpy.typing import ArrayLike

from oodgate_detectors.arrays import labelled_unit_rows
from oodgate_detectors.discriminant import LinearDiscriminant
from oodgate_detectors.gaussians import ClassGaussians, OutOfFold
from oodgate_detectors.probabilities import fit_temperature, log_loss

GATE_CHOICES = (0.03, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
HEAD_CHOICES = (0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9)
FEWEST_CLASSES = 4
FEW_CLASSES_SHRINKAGE = 0.9
ROUNDS = 10
# The FPR over a band of TPRs is steadier than at 95% alone, and chooses better.
TPR_BAND = np.linspace(0.8, 0.98, 10)


def choose_shrinkage(features: ArrayLike, labels: ArrayLike, folds: ArrayLike) -> float:
    """The shrinkage under which classes, left out in turn, are accepted least often."""
    rows, labels = labelled_unit_rows(features, labels)
    class_count = int(labels.max()) + 1
    if class_count < FEWEST_CLASSES:
        return FEW_CLASSES_SHRINKAGE
    fold_names = np.unique(folds)
    class_groups = min(class_count, ROUNDS)
    accepted = []
    for turn in range(max(class_groups, len(fold_names))):
        unknown = labels % class_groups == turn % class_groups
        known = ~unknown & np.equal(folds, fold_names[turn % len(fold_names)])
        fitted = ~unknown & ~known
        if not known.any() or np.bincount(labels[fitted], minlength=1).max() < 2:
            continue
        gaussians = ClassGaussians.fit(rows[fitted], labels[fitted])
        pairs = zip(
            gaussians.distances(rows[known], GATE_CHOICES),
            gaussians.distances(rows[unknown], GATE_CHOICES),
            strict=True,
        )
        accepted.append(
            [
                np.mean(far.min(axis=1)[:, None] <= np.quantile(near.min(axis=1), TPR_BAND))
                for near, far in pairs
            ]
        )
    if not accepted:
        return FEW_CLASSES_SHRINKAGE
    rates = np.mean(accepted, axis=0)
    # Classes far apart tie at no false accepts, and then say nothing against the usual amount.
    best = np.array(GATE_CHOICES)[rates == rates.min()]
    return float(best[np.abs(best - FEW_CLASSES_SHRINKAGE).argmin()])


def choose_head_shrinkage(out_of_fold: OutOfFold) -> float:
    """The shrinkage that gives a linear discriminant the lowest held-out log loss."""

    def loss(shrinkage: float) -> float:
        logits = LinearDiscriminant.logits_from_distances(out_of_fold.distances(shrinkage))
        return log_loss(logits / fit_temperature(logits, out_of_fold.labels), out_of_fold.labels)

    return min(HEAD_CHOICES, key=loss)
