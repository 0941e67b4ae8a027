"""Reading folders or a table as labelled image files, each with a hash of its content."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oodgate.datasets.annotations import (
    NO_CLASS_NAME,
    choose_table,
    find_annotations,
    require_labelled_table,
)
from oodgate.datasets.folders import (
    UNREAD_SUFFIXES,
    absolute,
    has_image_suffix,
    image_files,
    list_folder,
    subfolders,
)
from oodgate.datasets.hashing import fingerprints
from oodgate.datasets.splits import (
    SplitName,
    count_classes,
    extra_folders,
    split_folders,
    split_named,
)
from oodgate.datasets.tables import Row, TableFile, open_table
from oodgate.datasets.text import normalise_label
from oodgate.errors import DataError, ImageError
from oodgate.options import argument

MOST_UNREADABLE_SHARE = 0.1
UNKNOWN_CLASS = "-1"
NO_LABEL = "no label in the table"
FILES_WORTH_ANNOUNCING = 20_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    label: str
    content_hash: int
    group: str | None = None
    may_be_deep: bool = False


class ListedFile(NamedTuple):
    """A file that has not been read yet."""

    path: Path
    label: str
    group: str | None = None


@dataclass
class Dataset:
    """The files to use, and for each reason the files that were left out."""

    root: Path
    samples: list[Sample] = field(default_factory=list)
    # This includes classes whose files were all left out, so that none vanishes unnoticed.
    folder_labels: list[str] = field(default_factory=list)
    skipped: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    # Whether the labels are a list's class numbers.
    indexed: bool = False

    @property
    def labels(self) -> list[str]:
        return sorted({sample.label for sample in self.samples})

    @property
    def hashes(self) -> NDArray[np.uint64]:
        return np.array([sample.content_hash for sample in self.samples], dtype=np.uint64)

    def classes(self, labels: Sequence[str]) -> NDArray[np.int64]:
        """Return each sample's label as its index in `labels`."""
        index = {label: number for number, label in enumerate(labels)}
        return np.array([index[sample.label] for sample in self.samples], dtype=np.int64)

    def class_rows(self) -> dict[str, NDArray[np.int64]]:
        """Return the rows of each label."""
        labels = self.labels
        classes = self.classes(labels)
        ends = np.bincount(classes).cumsum()[:-1]
        return dict(zip(labels, np.split(classes.argsort(kind="stable"), ends), strict=True))

    def even_sample(self, most: int) -> NDArray[np.int64]:
        """Return `most` rows: one of each class, then another of each, shuffled by their hashes."""
        classes = self.classes(self.labels)
        order = np.lexsort((self.hashes, classes))
        turns = np.arange(len(order)) - classes[order].searchsorted(classes[order])
        return order[turns.argsort(kind="stable")[:most]]

    def subset(self, rows: Iterable[int]) -> "Dataset":
        return Dataset(self.root, [self.samples[row] for row in rows])

    def shared_with(self, hashes: NDArray[np.uint64]) -> list[Sample]:
        return [self.samples[index] for index in np.flatnonzero(np.isin(self.hashes, hashes))]

    def skip(self, samples: list[Sample], reason: str) -> None:
        if samples:
            unwanted = {sample.content_hash for sample in samples}
            self.samples = [s for s in self.samples if s.content_hash not in unwanted]
            self.skipped[reason] += [sample.path for sample in samples]

    def relabel(self, labels: Sequence[str]) -> None:
        """Replace each class number of a list with the label at that position, counted from 0.

        Nothing changes if any number is itself one of `labels`, or is past the last of them.
        """
        numbers, names = set(self.folder_labels), {str(i): name for i, name in enumerate(labels)}
        if self.indexed and numbers.isdisjoint(labels) and numbers <= names.keys():
            self.samples = [replace(sample, label=names[sample.label]) for sample in self.samples]
            self.folder_labels = sorted(names[number] for number in numbers)
            self.indexed = False


def read_dataset(
    source: Path, *, root: Path | None = None, split: SplitName = "train", labelled: bool = True
) -> Dataset:
    """List and hash the images of a source, and note the files that are left out.

    Args:
        source: A folder of images, of class folders or of splits, or a table or list.
        root: The folder where the paths start if `source` is a table. By default it is its own.
        split: The split to read. A source without splits is read whole.
        labelled: Whether every image needs a class. If not, an image without one is labelled
            with the name of the source.
    """
    dataset = Dataset(source)
    if os.path.isdir(source):  # noqa: PTH112  Path.is_dir can raise.
        files, advice = _list_folders(dataset, split, labelled=labelled), ""
    elif os.path.isfile(source):  # noqa: PTH113
        if has_image_suffix(source.name):
            raise DataError(f"{source} is one image: give its folder, or a table that lists it")
        if labelled:
            require_labelled_table(source)
        files = _list_table(dataset, open_table(source, root), split, labelled=labelled)
        advice = f". Check the paths, or give the folder where they start with {argument('root')}"
    else:
        raise DataError(f"there is no folder at {source}, nor a table: check the path")
    dataset.folder_labels = sorted({file.label for file in files})
    _keep_distinct(dataset, _hash_files(dataset, files, advice), labelled=labelled)
    if not dataset.samples:
        left_out = [f"{paths[0]} is left out ({why})" for why, paths in dataset.skipped.items()]
        cause = (
            left_out[-1] if left_out else "put some in a folder a class, or list some in a table"
        )
        raise DataError(f"{dataset.root} holds no usable images: {cause}")
    return dataset


def has_split(source: Path, split: SplitName) -> bool:
    """Return whether the source is divided into splits, of which `split` is one."""
    if os.path.isfile(source):  # noqa: PTH113
        table = open_table(source)
        return "split" in table.columns and any(row.split == split for row in table.rows())
    return os.path.isdir(source) and split in split_folders(source)  # noqa: PTH112


def _list_folders(dataset: Dataset, split: SplitName, *, labelled: bool) -> list[ListedFile]:
    source = dataset.root
    if splits := split_folders(source):
        if split not in splits:
            raise _no_such_split(source, split, splits)
        dataset.root = splits[split]
        if extras := extra_folders(source):
            dataset.skipped["beside the splits"] = extras
    folders, loose = list_folder(dataset.root)
    files, empty = [], []
    for folder in folders:
        if paths := list(image_files(folder)):
            label = normalise_label(folder.name)
            files += [ListedFile(path, label) for path in paths]
        else:
            empty.append(folder)
    outside = loose if files and labelled else []
    if loose and not outside:
        # The class is named after the source, so that all its splits have the same label.
        label = normalise_label(absolute(source).name)
        files += [ListedFile(path, label) for path in loose]
    if labelled and files:
        other_splits = [folder for folder in splits.values() if folder != dataset.root]
        if table := _table_beside(dataset, source, files, other_splits):
            images = [file.path for file in files] + outside
            return _list_export(dataset, table, images, other_splits)
        _require_plain_classes(dataset.root, files, other_splits)
    for reason, paths in (
        ("no images in this folder", empty),
        ("outside the class folders", outside),
    ):
        if paths:
            dataset.skipped[reason] = paths
    return files


def _table_beside(
    dataset: Dataset, source: Path, files: list[ListedFile], other_splits: list[Path]
) -> TableFile | None:
    """Return the export to take the labels from, if any, and note the tables that are not read."""
    annotations = find_annotations(source, (file.path for file in files), other_splits)
    if not annotations:
        return None
    folder_labels = {file.path: file.label for file in files}
    labels = set(folder_labels.values())
    # A small split may have only one of the classes.
    several = len(labels) > 1 or any(count_classes(folder) > 1 for folder in other_splits)
    has_classes = several and not any(map(NO_CLASS_NAME.fullmatch, labels))
    table = choose_table(annotations, folder_labels, has_classes=has_classes)
    if unread := [file for file in annotations if not table or file != table.file]:
        giver = table.file.name if table else "the folders"
        dataset.skipped[f"not read, as the labels come from {giver}"] = unread
    return table


def _list_export(
    dataset: Dataset, table: TableFile, images: list[Path], other_splits: list[Path]
) -> list[ListedFile]:
    files = _list_table(dataset, table, "train", labelled=True)
    listed = {file.path for file in files}.union(dataset.skipped.get(NO_LABEL, []))
    if unlisted := [path for path in images if path not in listed]:
        dataset.skipped[f"not listed in {table.file.name}"] = unlisted
    return [file for file in files if not any(map(file.path.is_relative_to, other_splits))]


def _require_plain_classes(root: Path, files: list[ListedFile], other_splits: list[Path]) -> None:
    """Refuse folders that would mix splits or classes under one label."""
    for folder in subfolders(root):
        if len({split_named(inner.name) for inner in subfolders(folder)} - {None}) > 1:
            raise DataError(
                f"{folder} holds splits, which one class would mix: "
                "give that folder itself, or move the splits above the classes"
            )
        if NO_CLASS_NAME.fullmatch(folder.name) and count_classes(folder) > 1:
            raise DataError(
                f"{folder} seems to hold class folders, which one class would mix: "
                "give that folder itself, or name it after its class"
            )
    if files[0].path.parent == root and (classed := list(filter(count_classes, other_splits))):
        raise DataError(
            f"{root} has no class folders, unlike {classed[0]}: "
            "sort its images into them, or give just the split to use"
        )


def _list_table(
    dataset: Dataset, table: TableFile, split: SplitName, *, labelled: bool
) -> list[ListedFile]:
    if labelled and not table.has_labels:
        raise DataError(f"{table.file} has no labels: head its columns path and label")
    dataset.indexed = table.indexed
    files, splits = [], set[SplitName]()
    spellings: dict[str, str] = {}
    for row in table.rows():
        if row.split:
            splits.add(row.split)
        if row.split not in (None, split):
            continue
        path = table.locate(row)
        unknown = table.indexed and row.label == UNKNOWN_CLASS
        if not labelled:
            name = (path.parent.name if unknown else row.label) or table.file.stem
            files.append(ListedFile(path, normalise_label(name), row.group))
        elif unknown:
            dataset.skipped["class -1, an unknown image"].append(path)
        elif row.label_problem:
            raise table.error(row.line, f"{row.path!r} {row.label_problem}")
        elif not row.label and (table.is_export or table.class_columns):
            dataset.skipped[NO_LABEL].append(path)
        else:
            files.append(ListedFile(path, _class_of(table, row, spellings), row.group))
    if splits and split not in splits:
        raise _no_such_split(table.file, split, splits)
    return files


def _class_of(table: TableFile, row: Row, spellings: dict[str, str]) -> str:
    if not row.label:
        raise table.error(row.line, f"{row.path!r} has no label: add one, or remove the row")
    label = normalise_label(row.label)
    # The letters A and a are two classes; Cat and cat are most likely a slip.
    first = spellings.setdefault(label.lower(), label)
    if first != label and len(label) > 1:
        raise table.error(
            row.line,
            f"{label!r} and {first!r} differ only in case: spell them alike, or rename one",
        )
    return label


def _no_such_split(source: Path, split: SplitName, present: Iterable[SplitName]) -> DataError:
    return DataError(
        f"{source} holds the splits {', '.join(sorted(present))}, but no {split} images: "
        "add them, or give just the split to use"
    )


def _hash_files(dataset: Dataset, files: list[ListedFile], advice: str) -> list[Sample]:
    samples, readable, unreadable = [], [], []
    for file in files:
        if file.path.suffix.lower() in UNREAD_SUFFIXES:
            dataset.skipped["a format that is not read: save it as PNG or JPEG"].append(file.path)
        else:
            readable.append(file)
    if len(readable) >= FILES_WORTH_ANNOUNCING:
        logger.info("Checking %d files for copies", len(readable))
    hashes = fingerprints([file.path for file in readable])
    for (path, label, group), outcome in zip(readable, hashes, strict=True):
        if isinstance(outcome, ImageError):
            dataset.skipped[str(outcome)].append(path)
            unreadable.append((path, outcome))
        else:
            samples.append(Sample(path, label, outcome.content_hash, group, outcome.may_be_deep))
    tolerated = max(1, MOST_UNREADABLE_SHARE * len(readable)) if samples else 0
    if len(unreadable) > tolerated:
        path, reason = unreadable[0]
        raise DataError(
            f"{len(unreadable)} of the {len(readable)} images in {dataset.root} are unreadable, "
            f"such as {path}: {reason}{advice}"
        )
    return samples


def _keep_distinct(dataset: Dataset, samples: list[Sample], *, labelled: bool) -> None:
    firsts: dict[int, Sample] = {}
    disputed = set()
    for sample in samples:
        if firsts.setdefault(sample.content_hash, sample).label != sample.label and labelled:
            disputed.add(sample.content_hash)
    conflicts = defaultdict(list)
    for sample in samples:
        if sample.content_hash in disputed:
            conflicts[sample.content_hash].append(sample.path)
        elif firsts[sample.content_hash] is sample:
            dataset.samples.append(sample)
        else:
            dataset.skipped["an exact copy of another file"].append(sample.path)
    for paths in conflicts.values():
        dataset.skipped["the same file under two labels"] += paths
