"""Sets that each hold train/ and test/, as features."""

import argparse
import io
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from oodgate import Gate
from oodgate.backbone.lookup import find_backbone
from oodgate.datasets.dataset import Dataset, read_dataset
from oodgate.datasets.folders import image_files
from oodgate.features.extractor import Extractor, ImageFeatures
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.gate import as_sealed
from oodgate.options import DEFAULT_BACKBONE
from oodgate.runtime.start import start_pipeline
from oodgate_detectors.stats.arrays import Ints


class ImageSet(NamedTuple):
    name: str
    train: ImageFeatures
    test: ImageFeatures


def parser(description: str | None, draws: int) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("sets", nargs="+", type=Path)
    arguments.add_argument("--backbone", default=DEFAULT_BACKBONE)
    arguments.add_argument("--draws", type=int, default=draws)
    return arguments


def load(options: argparse.Namespace) -> list[ImageSet]:
    found = find_backbone(options.backbone)
    extractor = Extractor(start_pipeline(found, "auto", "auto")[0], found.backbone, progress=True)
    sets = []
    for root in options.sets:
        train, test = (
            extractor.extract(read_dataset(root / split), logits=False)
            for split in ("train", "test")
        )
        sets.append(ImageSet(root.name, train, test))
    return sets


def link_images(files: Iterable[Path], folder: Path) -> Path:
    """Make class folders of links to the files, which lie in class folders themselves."""
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / file.parent.name / file.name).symlink_to(file.absolute())
    return folder


def shuffled_classes(folder: Path, seed: int) -> list[list[Path]]:
    """Return the files of each class, with the classes and their files in a seeded order."""
    random = Random(seed)
    classes = [sorted(image_files(each)) for each in sorted(folder.iterdir())]
    return [random.sample(files, len(files)) for files in random.sample(classes, len(classes))]


def score(gate: Gate, images: Dataset | Iterable[bytes]) -> ScoredImages:
    """Score a dataset or some files as the gate would, through the feature cache."""
    extractor = Extractor(gate.pipeline, as_sealed(gate).content.backbone)
    if isinstance(images, Dataset):
        return ScoredImages.of(extractor.extract(images, logits=False), gate.scorer)
    return ScoredImages(*gate.scorer.predict(extractor.run(images, logits=False).outputs))


def accepted(gate: Gate, images: Dataset | Iterable[bytes]) -> float:
    return float(score(gate, images).accepted(gate.thresholds.own).mean())


def encoded(image: Image.Image, file_format: str = "JPEG", **options: int) -> bytes:
    image.save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


def some_of(
    images: ImageFeatures, classes: Ints, most: int, random: np.random.Generator
) -> ImageFeatures:
    """Up to `most` images of each of these classes."""
    labels = images.dataset.classes(images.dataset.labels)
    rows = [random.permutation(np.flatnonzero(labels == each))[:most] for each in classes]
    return images.subset(np.concatenate(rows))
