"""Refusals of data from which no honest gate follows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from oodgate.datasets.dataset import Dataset
from oodgate.errors import DataError
from oodgate.options import argument
from oodgate.terminal import listing
from oodgate_detectors import DetectorError, rows_needed

MOST_SHARED_SHARE = 0.05


@contextmanager
def as_data_error() -> Iterator[None]:
    try:
        yield
    except DetectorError as error:
        raise DataError(str(error)) from error


def require_enough_to_calibrate(dataset: Dataset, tpr: float, count: int | None = None) -> None:
    needed, count = rows_needed(tpr), count or len(dataset.samples)
    if count < needed:
        raise DataError(
            f"a TPR of {tpr} needs at least {needed} different images to calibrate, and "
            f"{dataset.root} has {count}: add images, or lower {argument('tpr')}"
        )


def require_two_a_class(dataset: Dataset, labels: Sequence[str]) -> None:
    counts = Counter(sample.label for sample in dataset.samples)
    if lacking := [label for label in labels if counts[label] < 2]:
        raise DataError(
            f"a class needs at least two readable images of its own, and these have fewer: "
            f"{listing(lacking)}. Add images, or remove the class"
        )


def require_known_labels(dataset: Dataset, labels: Sequence[str]) -> None:
    if foreign := sorted(set(dataset.labels) - set(labels)):
        if dataset.indexed and set(labels).isdisjoint(dataset.labels):
            raise DataError(
                f"{dataset.root} has class numbers from {min(map(int, foreign))} to "
                f"{max(map(int, foreign))}, and the gate has {len(labels)} classes: number them "
                "from 0 in the gate's order, or name them in a table"
            )
        raise DataError(
            f"{dataset.root} has labels that the gate lacks ({listing(foreign, 5)}): "
            f"keep only images labelled as its classes ({listing(labels, 5)})"
        )


def leave_out_shared(dataset: Dataset, hashes: NDArray[np.uint64], where: str) -> None:
    """Published sets often share a few files. Many are a mistake, which would flatter a figure."""
    shared = dataset.shared_with(hashes)
    if len(shared) > MOST_SHARED_SHARE * len(dataset.samples):
        raise DataError(
            f"{len(shared)} of the {len(dataset.samples)} images in {dataset.root} are also "
            f"{where}, such as {shared[0].path}: give separate images"
        )
    dataset.skip(shared, f"also {where}")
