"""Telling a root of splits from a root of classes, some of which may bear a split's name."""

from pathlib import Path
from typing import Literal, TypeAlias

from oodgate.errors import DataError
from oodgate.gate.describe import listing
from oodgate.offline.folders import holds_images, list_folder, subfolders

Split: TypeAlias = Literal["train", "val", "test"]

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def split_folders(root: Path) -> dict[Split, Path]:
    """Each split that has images; nothing where the root's folders are classes."""
    folders = subfolders(root)
    named = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]
    filled = [folder for folder in named if holds_images(folder)]
    if not filled or not _are_splits(filled, extra_folders(root), several=len(named) > 1):
        return {}
    splits: dict[Split, Path] = {}
    for folder in filled:
        if (first := splits.setdefault(SPLIT_NAMES[folder.name.lower()], folder)) != folder:
            raise DataError(f"{first} and {folder} are the same split: merge them, or give one")
    return splits


def extra_folders(root: Path) -> list[Path]:
    return [f for f in subfolders(root) if f.name.lower() not in SPLIT_NAMES and holds_images(f)]


def _are_splits(named: list[Path], others: list[Path], *, several: bool) -> bool:
    inner = {folder: _class_names(folder) for folder in named}
    split = max(named, key=lambda folder: len(inner[folder]))
    classes = inner[split]
    if not others:
        return several or bool(classes)
    if several:
        if classes:
            return True
    # Beside many folders, or two that are laid out otherwise, it is a class with subfolders.
    elif (
        len(classes) < 2
        or len(others) > 2
        or (len(others) == 2 and not any(classes & _class_names(other) for other in others))
    ):
        return False
    raise DataError(
        f"{split} may be a split, or a class beside {listing([f.name for f in others], 3)}: "
        "if it is a split, give that folder itself; if it is a class, rename it or use a table"
    )


def _class_names(folder: Path) -> set[str]:
    """The subfolders with images, unless loose images outnumber them."""
    inside, loose = list_folder(folder)
    names = {subfolder.name for subfolder in inside if holds_images(subfolder)}
    return names if len(names) > len(loose) else set()
