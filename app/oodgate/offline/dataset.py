"""Finding labelled image files, each known by its content."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oodgate.errors import DataError, ImageError
from oodgate.vision.decode import read_file

# HEIC is listed although it is not decoded, so that such photos are reported, not overlooked.
IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jpe .jpeg .jpg .mpo .png .tif .tiff .webp".split()  # noqa: SIM905
)
SPLIT_NAMES = frozenset({"val", "valid", "validation", "test"})


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    content_hash: int


@dataclass
class Dataset:
    """The files to use, and for each reason the files that were left out."""

    root: Path
    samples: list[Sample] = field(default_factory=list)
    # Also those whose files were all left out, so that no class vanishes unnoticed.
    folder_labels: list[str] = field(default_factory=list)
    skipped: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    @property
    def labels(self) -> list[str]:
        return sorted({sample.label for sample in self.samples})

    @property
    def hashes(self) -> NDArray[np.uint64]:
        return np.array([sample.content_hash for sample in self.samples], dtype=np.uint64)

    def shared_with(self, hashes: NDArray[np.uint64]) -> list[Sample]:
        return [self.samples[index] for index in np.flatnonzero(np.isin(self.hashes, hashes))]

    def skip(self, samples: list[Sample], reason: str) -> None:
        unwanted = set(samples)
        self.samples = [sample for sample in self.samples if sample not in unwanted]
        if samples:
            self.skipped[reason] += [sample.path for sample in samples]


def image_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every image at any depth, in a fixed order, through links but not round their loops."""
    real = folder.resolve()
    if real in above:
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from image_files(entry, above | {real})
        elif entry.suffix.lower() in IMAGE_SUFFIXES:
            yield entry


def read_dataset(root: Path) -> Dataset:
    """A folder of class folders, or a folder of images that is itself the one class."""
    if not root.is_dir():
        raise DataError(f"there is no folder at {root}: give a folder with one subfolder a class")
    entries = _entries(root)
    folders = {entry: list(image_files(entry)) for entry in entries if entry.is_dir()}
    loose = [e for e in entries if e not in folders and e.suffix.lower() in IMAGE_SUFFIXES]
    _refuse_splits(folders)
    dataset = Dataset(root)
    for folder, files in folders.items():
        if not files:
            dataset.skipped["no images in this folder"].append(folder)
    if not any(folders.values()):
        folders = {Path(os.path.abspath(root)): loose}  # noqa: PTH100  A link keeps its own name.
    elif loose:
        dataset.skipped["outside the class folders"] = loose

    dataset.folder_labels = sorted({normalise_label(f.name) for f in folders if folders[f]})
    by_content = defaultdict(list)
    for folder, files in folders.items():
        label = normalise_label(folder.name)
        for path in files:
            try:
                sample = Sample(path, label, _content_hash(path))
            except ImageError as error:
                dataset.skipped[str(error)].append(path)
            else:
                by_content[sample.content_hash].append(sample)
    for first, *copies in by_content.values():
        if any(copy.label != first.label for copy in copies):
            dataset.skipped["the same file under two labels"] += [s.path for s in (first, *copies)]
            continue
        dataset.samples.append(first)
        for copy in copies:
            dataset.skipped["an exact copy of another file"].append(copy.path)
    if not dataset.samples:
        raise DataError(f"{root} holds no usable images: put each class's images in a subfolder")
    return dataset


def normalise_label(name: str) -> str:
    """macOS stores accents apart from their letters; the label must match on every system."""
    if any(unicodedata.category(character) == "Cs" for character in name):
        raise DataError(f"the folder name {name!a} is not UTF-8 text: rename it")
    return unicodedata.normalize("NFC", name)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(e for e in folder.iterdir() if not e.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise DataError(
            f"cannot list {folder} ({error.strerror}): check its permissions"
        ) from error


def _refuse_splits(folders: dict[Path, list[Path]]) -> None:
    """A lone `train` of loose images is a class, as beside `car` and `ship`."""
    names = {folder.name.lower(): folder for folder in folders}
    train = names.get("train")
    nested = train and len(names) == 1 and any(file.parent != train for file in folders[train])
    if train and (nested or names.keys() & SPLIT_NAMES):
        raise DataError(f"{train.parent} holds splits, not classes: give one, such as {train}")


def _content_hash(path: Path) -> int:
    data = read_file(path)
    if not data:
        raise ImageError("the file is empty")
    return int.from_bytes(hashlib.sha256(data).digest()[:8])
