"""The TPR of untuned gates under other ways of setting the threshold, on sets with two splits."""

import numpy as np

from benchmarks import image_sets
from benchmarks.common import print_table
from benchmarks.image_sets import ImageSet, some_of
from oodgate.features.extractor import ImageFeatures
from oodgate.fitting.parts import fit_parts
from oodgate.fitting.scored_images import ScoredImages
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.thresholds import CalibrationSet, Thresholds
from oodgate.options import DEFAULT_TPR
from oodgate_detectors import MahalanobisPlusPlus, Training

FEW_IMAGES = 20


class Fitted:
    def __init__(
        self, data: ImageSet, train: ImageFeatures, val: ImageFeatures | None = None
    ) -> None:
        self.labels = train.dataset.labels
        training_set = TrainingSet(self.labels, train, val=val)
        training = training_set.training()
        self.parts = fit_parts(training_set, training, MahalanobisPlusPlus.fit(training))

    def accepted(self, images: ImageFeatures, *, per_class: bool = False) -> np.ndarray:
        held_out = self.parts.held_out
        known = CalibrationSet(held_out.scores, held_out.predicted, held_out.dataset.hashes)
        thresholds = Thresholds(known, len(self.labels), DEFAULT_TPR, per_class=per_class)
        return ScoredImages.of(images, self.parts.scorer).accepted(thresholds.own)


def one_draw(data: ImageSet, gate: Fitted, seed: int) -> dict[str, float]:
    random, (_, train, test) = np.random.default_rng(seed), data
    few = some_of(train, np.arange(len(gate.labels)), FEW_IMAGES, random)
    val, rest = np.array_split(random.permutation(len(test.dataset.samples)), 2)
    classes, detector = train.dataset.classes(gate.labels), gate.parts.scorer.detector
    naive = Training(train.outputs.features, classes, groups=random.permutation(len(classes)) % 5)
    threshold = detector.calibrate(naive).threshold(DEFAULT_TPR)
    with_val = Fitted(data, train, test.subset(val))
    return {
        "TPR with random folds": np.mean(detector.score(test.outputs.features) >= threshold),
        f"TPR from {FEW_IMAGES} images a class": Fitted(data, few).accepted(test).mean(),
        "TPR with --val": with_val.accepted(test.subset(rest)).mean(),
    }


def measure(data: ImageSet, draws: int) -> dict[str, float]:
    gate = Fitted(data, data.train)
    classes = data.test.dataset.classes(gate.labels)
    figures = {"Accuracy": ScoredImages.of(data.test, gate.parts.scorer).right(gate.labels).mean()}
    for suffix, per_class in (("", False), (" with --per-class", True)):
        accepted = gate.accepted(data.test, per_class=per_class)
        by_class = np.bincount(classes, accepted) / np.bincount(classes)
        figures |= {f"TPR{suffix}": accepted.mean(), f"Weakest class{suffix}": by_class.min()}
    drawn = [one_draw(data, gate, seed) for seed in range(draws)]
    return figures | {name: np.mean([draw[name] for draw in drawn]) for name in drawn[0]}


def main() -> None:
    options = image_sets.parser(__doc__, draws=10).parse_args()
    sets = image_sets.load(options)
    found = [measure(data, options.draws) for data in sets]
    rows = [[name, *(f"{100 * each[name]:.1f}" for each in found)] for name in found[0]]
    print_table("An untuned fit, %", ["", *(data.name for data in sets)], rows)


if __name__ == "__main__":
    main()
