"""Sets that each hold train/ and test/, as features."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oodgate.backbone.lookup import find_backbone
from oodgate.datasets.dataset import read_dataset
from oodgate.features.extractor import Extractor, ImageFeatures
from oodgate.features.synthetic import SyntheticFeatures, synthetic_features
from oodgate.options import DEFAULT_BACKBONE
from oodgate.runtime.start import start_pipeline
from oodgate_detectors.stats.arrays import Ints


class ImageSet(NamedTuple):
    name: str
    train: ImageFeatures
    test: ImageFeatures
    synthetic: SyntheticFeatures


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
        synthetic = synthetic_features(train, extractor, found.backbone.preprocessing, logits=False)
        sets.append(ImageSet(root.name, train, test, synthetic))
    return sets


def some_of(
    images: ImageFeatures, classes: Ints, most: int, random: np.random.Generator
) -> ImageFeatures:
    """Up to `most` images of each of these classes."""
    labels = images.dataset.classes(images.dataset.labels)
    rows = [random.permutation(np.flatnonzero(labels == each))[:most] for each in classes]
    return images.subset(np.concatenate(rows))
