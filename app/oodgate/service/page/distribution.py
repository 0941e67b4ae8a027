"""A summary of the known images' scores, whose size does not grow with their number."""

import math

import numpy as np
from pydantic import BaseModel, Field

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate_detectors.stats.arrays import Floats

MOST_BINS = 48
# Each outer bin takes this share of the scores, so that one outlier cannot flatten the rest.
TAIL = 0.005


class Histogram(BaseModel):
    edges: list[float] = Field(description="From the lowest score to the highest.")
    counts: list[int] = Field(description="The first and last bins are tails; the rest are even.")


class Distribution(BaseModel):
    """The scores of known images, and the thresholds that a TPR gives."""

    gate: str = Field(description="The start of the gate's checksum.")
    tpr: float
    highest_tpr: float = Field(description="The highest that every label's calibration allows.")
    thresholds: list[float] = Field(description="For each label, in the order of `/gate`.")
    histogram: Histogram


def histogram(sorted_scores: Floats) -> Histogram:
    count = len(sorted_scores)
    tail = int(TAIL * count)
    bins = min(MOST_BINS, math.ceil(math.sqrt(count)))
    even = np.linspace(sorted_scores[tail], sorted_scores[-1 - tail], bins + 1)
    starts = sorted_scores.searchsorted(even[:-1])
    end = sorted_scores.searchsorted(even[-1], side="right")
    return Histogram(
        edges=[sorted_scores[0], *even, sorted_scores[-1]],
        counts=np.diff([0, *starts, end, count]).tolist(),
    )


def distribution(gate: Gate, tpr: float | None, label: int) -> Distribution:
    classes = len(gate.info.labels)
    if label >= classes:
        raise OodgateError(f"label is an index into /gate's labels: give 0 to {classes - 1}")
    fewest = min(len(gate.thresholds.calibration_of(index).scores) for index in range(classes))
    return Distribution(
        gate=gate.info.gate,
        tpr=gate.info.calibration.tpr if tpr is None else tpr,
        # The lowest of n scores gives a TPR of n / (n + 1). Rounding down keeps it possible.
        highest_tpr=10**4 * fewest // (fewest + 1) / 10**4,
        thresholds=gate.thresholds.at(tpr).tolist(),
        histogram=histogram(gate.thresholds.calibration_of(label).scores),
    )
