"""Telling a root of splits from a root of classes, some of which may bear a split's name."""

import re
from pathlib import Path
from typing import Literal, TypeAlias

from oodgate.datasets.folders import holds_images, list_folder, subfolders
from oodgate.errors import DataError
from oodgate.terminal import listing

SplitName: TypeAlias = Literal["train", "val", "test"]

SPLIT_NAMES: dict[str, SplitName] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
SPLIT_ENDING = re.compile(r"[ _-]?(set|data|images)$")
# Beside more folders than this, a lone `train` folder is taken for a class of trains.
MOST_FOLDERS_BESIDE_A_SPLIT = 2


def split_named(name: str) -> SplitName | None:
    return SPLIT_NAMES.get(SPLIT_ENDING.sub("", name.lower()))


def split_folders(root: Path) -> dict[SplitName, Path]:
    """Return the folder of each split with images, or nothing if the folders are classes."""
    named = {folder: split for folder in subfolders(root) if (split := split_named(folder.name))}
    if not named or not _are_splits(list(named), extra_folders(root)):
        return {}
    splits: dict[SplitName, Path] = {}
    for folder, split in named.items():
        if holds_images(folder) and (first := splits.setdefault(split, folder)) != folder:
            raise DataError(f"{first} and {folder} are the same split: merge them, or give one")
    return splits


def extra_folders(root: Path) -> list[Path]:
    return [f for f in subfolders(root) if not split_named(f.name) and holds_images(f)]


def _are_splits(named: list[Path], others: list[Path]) -> bool:
    several = len(named) > 1
    if several and not others:
        return True
    classes = max(map(count_classes, named))
    if classes and (several or not others):
        return True
    if several or (classes > 1 and len(others) <= MOST_FOLDERS_BESIDE_A_SPLIT):
        raise DataError(
            f"{named[0]} may be a split, or a class beside {listing([f.name for f in others], 3)}: "
            "if it is a split, give that folder itself; if it is a class, rename it or use a table"
        )
    return False


def count_classes(folder: Path) -> int:
    """Count the subfolders with images. Return 0 if as many images lie loose beside them."""
    inside, loose = list_folder(folder)
    count = sum(map(holds_images, inside))
    return count if count > len(loose) else 0
