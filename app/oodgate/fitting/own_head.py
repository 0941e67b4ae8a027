"""Whether the backbone's own head labels the images, and in which order its classes stand."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oodgate.backbone.spec import ResolvedBackbone
from oodgate.datasets.text import normalise_label, read_labels
from oodgate.errors import DataError
from oodgate.features.extractor import ImageFeatures
from oodgate.options import argument
from oodgate.terminal import listing


def candidate_orders(
    backbone: ResolvedBackbone, folders: list[str], labels_file: Path | None
) -> list[list[str]]:
    """Return the orders that the head's classes may have, or none if it has other classes."""
    if labels_file:
        return [_read_labels(labels_file, backbone.head_size, folders)]
    if backbone.head_labels:
        named = [normalise_label(label) for label in backbone.head_labels]
        return [named] if sorted(named) == folders else []
    if backbone.custom and backbone.head_size == len(folders):
        # torchvision sorts class folders as strings, and timm naturally.
        return [folders, sorted(folders, key=_natural)]
    return []


def _natural(name: str) -> list[int | str]:
    """Return timm's sort key for a name, without the seconds that importing timm takes."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.lower())]


def choose_order(
    orders: Sequence[list[str]], images: ImageFeatures, *, guessed: bool
) -> list[str] | None:
    """The order under which the head is right most often, unless another would do far better.

    None where the orders were guessed, and the head turns out to be for other classes.
    """
    from scipy.optimize import linear_sum_assignment

    predicted = images.outputs.logits.argmax(axis=1)
    order = max(orders, key=lambda labels: int(np.sum(images.dataset.classes(labels) == predicted)))
    confusion = np.zeros((len(order), len(order)))
    np.add.at(confusion, (predicted, images.dataset.classes(order)), 1 / len(predicted))
    outputs, classes = linear_sum_assignment(confusion, maximize=True)
    right, best = np.trace(confusion), confusion[outputs, classes].sum()
    chance = confusion.sum(axis=0) @ confusion.sum(axis=1)
    # Under a fifth of the way from chance to perfect, and under half way in any other order.
    if guessed and right - chance < (1 - chance) / 5 and best - chance < (1 - chance) / 2:
        return None
    # Judged on the classes that would move, so that one swapped pair among many is caught.
    if best - right > max(4 / len(predicted), confusion[:, outputs != classes].sum() / 4):
        raise DataError(
            f"the backbone's head labels {right:.0%} of the images rightly, but would reach "
            f"{best:.0%} with its classes in another order: "
            f"list them in the head's own order with {argument('labels')}"
        )
    return order


def _read_labels(path: Path, head_size: int, folders: list[str]) -> list[str]:
    labels = read_labels(path)
    if len(labels) != head_size:
        raise DataError(
            f"{path} lists {len(labels)} labels, and the backbone's head has {head_size}: "
            "give one label a line, in the head's order"
        )
    if unmatched := sorted(set(labels) ^ set(folders)):
        raise DataError(
            f"{path} and the class folders differ in {listing(unmatched)}: "
            "give each label a folder of the same name"
        )
    return labels
