"""Leaving known classes out in turn, to stand in for near unknowns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oodgate_detectors.stats.arrays import Floats, Ints, spread_sample
from oodgate_detectors.stats.rows import Rows
from oodgate_detectors.training.fold_assignment import FOLD_COUNT
from oodgate_detectors.training.training import Training

FEWEST_CLASSES = 4
ROUNDS = 10
# With many classes each round leaves many out, and a few rounds tell as much.
FEWEST_ROUNDS = 3
ENOUGH_CLASSES = 100
MOST_SCORED_ROWS = 1000
# The FPR over a band of TPRs is steadier than at 95% alone, and chooses better.
TPR_BAND = np.linspace(0.8, 0.98, 10)


class Trial(NamedTuple):
    """Training data without some classes, held-out rows of the rest, and the left-out rows."""

    training: Training
    known: Rows
    unknown: Rows


def trials(training: Training) -> Iterator[Trial]:
    """Yield trials that each leave out other classes.

    Args:
        training: The known images' features and labels. Fewer than four classes give no trials,
            because what would be left says little about the whole.
    """
    count = training.class_count
    if count < FEWEST_CLASSES:
        return
    stride = min(count, ROUNDS)
    rounds = np.clip(ENOUGH_CLASSES * stride // count, FEWEST_ROUNDS, max(stride, FOLD_COUNT))
    for turn in range(rounds):
        rest, *scored = training.without_classes(np.arange(turn % stride, count, stride), turn)
        known, unknown = (rows[spread_sample(rows.labels, MOST_SCORED_ROWS)] for rows in scored)
        if len(known) and rest.counts.max() > 1:
            yield Trial(rest, known, unknown)


@dataclass(frozen=True, eq=False)
class Showing:
    """How a detector did on classes that were left out of its fit. Lower is better throughout.

    Args:
        near: The share of left-out rows accepted, averaged over TPRs from 80 to 98%.
        by_class: The share of each left-out class accepted at a TPR of 95%.
        far: The share of far rows accepted at a TPR of 95%.
    """

    near: float
    by_class: Floats
    far: float

    @classmethod
    def of(cls, classes: Ints, known: Floats, unknown: Floats, far: Floats) -> "Showing":
        """Measure one trial.

        Args:
            classes: The class of each left-out row.
            known: The scores of held-out rows of the fitted classes, which set the thresholds.
            unknown: The scores of the left-out rows.
            far: The scores of the far rows, of which there may be none.
        """
        threshold = np.quantile(known, 0.05)
        _, places, sizes = np.unique(classes, return_inverse=True, return_counts=True)
        return cls(
            float(np.mean(unknown[:, None] >= np.quantile(known, 1 - TPR_BAND))),
            np.bincount(places, unknown >= threshold) / sizes,
            float(np.mean(far >= threshold)) if len(far) else 0,
        )

    @classmethod
    def pooled(cls, showings: Sequence["Showing"]) -> "Showing":
        """Combine several trials into one result.

        Args:
            showings: The result of each trial. There must be at least one.
        """
        return cls(
            float(np.mean([showing.near for showing in showings])),
            np.concatenate([showing.by_class for showing in showings]),
            float(np.mean([showing.far for showing in showings])),
        )

    @property
    def fpr(self) -> float:
        """The share accepted at a TPR of 95%, averaged over the left-out classes."""
        return float(self.by_class.mean())

    @property
    def fpr_range(self) -> tuple[float, float]:
        """Where the FPR@95 of a few other classes of the same kind is likely to lie.

        The range holds at least four times in five from seven classes up, and less often below.
        """
        # It is this wide because single classes spread from none accepted to all.
        return max(0.0, self.fpr - 0.3), min(1.0, self.fpr + 0.3)
