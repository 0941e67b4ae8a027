"""Sets that each hold train/ and test/, as features."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oodgate.backbone.lookup import find_backbone
from oodgate.datasets.dataset import Dataset, read_dataset
from oodgate.features.extractor import Extracted, Extractor
from oodgate.features.synthetic import run_unit_tests
from oodgate.options import DEFAULT_BACKBONE
from oodgate.runtime.interface import Outputs
from oodgate_detectors.stats.arrays import Ints


class ImageSet(NamedTuple):
    name: str
    train: Extracted
    test: Extracted
    synthetic: Outputs


def parser(description: str | None, draws: int) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("sets", nargs="+", type=Path)
    arguments.add_argument("--backbone", default=DEFAULT_BACKBONE)
    arguments.add_argument("--draws", type=int, default=draws)
    return arguments


def load(options: argparse.Namespace) -> list[ImageSet]:
    found = find_backbone(options.backbone)
    extractor = Extractor(found.start("auto", "auto")[0], found.backbone, progress=True)
    sets = []
    for root in options.sets:
        train, test = (
            extractor.extract(read_dataset(root / split), logits=False)
            for split in ("train", "test")
        )
        _, synthetic = run_unit_tests(train, extractor, found.backbone.preprocessing, logits=False)
        sets.append(ImageSet(root.name, train, test, synthetic))
    return sets


def subset(images: Extracted, rows: Ints) -> Extracted:
    dataset = Dataset(images.dataset.root, [images.dataset.samples[row] for row in rows])
    return Extracted(dataset, images.outputs.at(rows))


def some_of(images: Extracted, classes: Ints, most: int, random: np.random.Generator) -> Extracted:
    """Up to `most` images of each of these classes."""
    labels = images.classes(images.dataset.labels)
    rows = [random.permutation(np.flatnonzero(labels == each))[:most] for each in classes]
    return subset(images, np.concatenate(rows))
