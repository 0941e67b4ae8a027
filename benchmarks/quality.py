"""TPR, accuracy and false accepts of the default fit, on sets that each hold train/ and test/.

Features are extracted once, and each draw then goes through the estimation that `fit` uses.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oodgate.offline.dataset import Dataset, read_dataset
from oodgate.offline.estimate import estimate
from oodgate.offline.features import Extracted, extract
from oodgate.offline.fit import start_backbone
from oodgate.options import DEFAULT_BACKBONE, DEFAULT_TPR
from oodgate.vision.resolve import resolve_backbone
from oodgate.vision.runtime import Outputs
from oodgate_detectors import Calibration, OutOfFold

FEW_IMAGES = 20
KNOWN_CLASS_SHARE = 0.7


def subset(images: Extracted, rows: NDArray[np.int64]) -> Extracted:
    dataset = Dataset(images.dataset.root, [images.dataset.samples[row] for row in rows])
    return Extracted(dataset, Outputs(*(part[rows] for part in images.outputs)))


class Fitted:
    def __init__(
        self, train: Extracted, val: Extracted | None = None, shrinkage: float | None = None
    ) -> None:
        self.labels = train.dataset.labels
        self.parts = estimate(
            train, val, self.labels, shrinkage=shrinkage, own_head=False, backbone_saw_train=False
        )
        self.threshold = Calibration(self.parts.calibrating.scores).threshold(DEFAULT_TPR)

    def scores(self, images: Extracted) -> NDArray[np.float64]:
        return self.parts.detector.score(images.outputs.features)

    def accepted(self, *sets: Extracted) -> float:
        return np.mean(np.concatenate([self.scores(images) for images in sets]) >= self.threshold)

    def accuracy(self, images: Extracted) -> float:
        predicted = self.parts.head.logits(images.outputs.features).argmax(axis=1)
        return np.mean(predicted == images.classes(self.labels))


def one_draw(train: Extracted, test: Extracted, gate: Fitted, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    classes, test_classes = train.classes(gate.labels), test.classes(gate.labels)
    members = [np.flatnonzero(classes == index) for index in range(len(gate.labels))]
    few = np.concatenate([random.permutation(rows)[:FEW_IMAGES] for rows in members])
    val, rest = np.array_split(random.permutation(len(test_classes)), 2)

    folded = OutOfFold(train.outputs.features, classes, random.permutation(len(classes)) % 5)
    naive = Calibration(-folded.distances(gate.parts.detector_options.shrinkage).min(axis=1))

    known = random.permutation(len(members))[: round(KNOWN_CLASS_SHARE * len(members))]
    fewer_classes = subset(train, np.flatnonzero(np.isin(classes, known)))
    is_known = np.isin(test_classes, known)

    def near_fpr(shrinkage: float | None) -> float:
        scores = Fitted(fewer_classes, shrinkage=shrinkage).scores(test)
        return np.mean(scores[~is_known] >= np.quantile(scores[is_known], 1 - DEFAULT_TPR))

    return {
        "TPR, random folds": np.mean(gate.scores(test) >= naive.threshold(DEFAULT_TPR)),
        f"TPR, {FEW_IMAGES} a class": Fitted(subset(train, few)).accepted(test),
        "TPR, --val": Fitted(train, subset(test, val)).accepted(subset(test, rest)),
        "near FPR@95": near_fpr(None),
        "near FPR@95, --shrinkage 0": near_fpr(0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()

    pipeline, _ = start_backbone(resolve_backbone(options.backbone), "auto", "auto")
    sets = {
        root: [
            extract(read_dataset(root / split), pipeline, logits=False, progress=True)
            for split in ("train", "test")
        ]
        for root in options.sets
    }
    for root, (train, test) in sets.items():
        gate = Fitted(train)
        figures = {"TPR": gate.accepted(test), "accuracy": gate.accuracy(test)}
        if others := [images for other in sets if other != root for images in sets[other]]:
            figures["other sets accepted"] = gate.accepted(*others)
        draws = [one_draw(train, test, gate, seed) for seed in range(options.draws)]
        figures |= {name: np.mean([draw[name] for draw in draws]) for name in draws[0]}
        print(root.name)
        for name, value in figures.items():
            print(f"  {name:28}{value:7.2%}")


if __name__ == "__main__":
    main()
