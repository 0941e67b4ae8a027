"""TPR, accuracy and false accepts of the default fit, on sets that each hold train/ and test/."""

import numpy as np

from benchmarks import image_sets
from benchmarks.common import print_table
from benchmarks.image_sets import ImageSet, some_of, subset
from oodgate.features.extractor import Extracted
from oodgate.fitting.estimate import estimate
from oodgate.fitting.scored_images import Evidence
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.thresholds import Thresholds
from oodgate.options import DEFAULT_TPR
from oodgate_detectors import MahalanobisPlusPlus, Training

FEW_IMAGES = 20


class Fitted:
    def __init__(self, data: ImageSet, train: Extracted, val: Extracted | None = None) -> None:
        self.labels = train.dataset.labels
        material = TrainingSet(self.labels, train, val=val, synthetic=data.synthetic)
        training = material.training()
        self.parts = estimate(material, training, MahalanobisPlusPlus.fit(training))

    def accepted(self, images: Extracted, *, per_class: bool = False) -> np.ndarray:
        known = self.parts.evidence.calibration_set()
        thresholds = Thresholds(known, len(self.labels), DEFAULT_TPR, per_class=per_class).at()
        scores, predicted = self.parts.judge.assess(images.outputs)
        return scores >= thresholds[predicted]


def one_draw(data: ImageSet, gate: Fitted, seed: int) -> dict[str, float]:
    random, (_, train, test, _) = np.random.default_rng(seed), data
    few = some_of(train, np.arange(len(gate.labels)), FEW_IMAGES, random)
    val, rest = np.array_split(random.permutation(len(test.dataset.samples)), 2)
    classes, detector = train.classes(gate.labels), gate.parts.judge.detector
    naive = Training(train.outputs.features, classes, groups=random.permutation(len(classes)) % 5)
    threshold = detector.calibrate(naive).threshold(DEFAULT_TPR)
    with_val = Fitted(data, train, subset(test, val))
    return {
        "TPR with random folds": np.mean(detector.score(test.outputs.features) >= threshold),
        f"TPR from {FEW_IMAGES} images a class": Fitted(data, few).accepted(test).mean(),
        "TPR with --val": with_val.accepted(subset(test, rest)).mean(),
    }


def measure(data: ImageSet, others: list[ImageSet], draws: int) -> dict[str, float]:
    gate = Fitted(data, data.train)
    evidence = Evidence.of(data.test, gate.labels, gate.parts.judge)
    figures = {"Accuracy": np.mean(evidence.predicted == evidence.classes)}
    for suffix, per_class in (("", False), (" with --per-class", True)):
        accepted = gate.accepted(data.test, per_class=per_class)
        by_class = np.bincount(evidence.classes, accepted) / np.bincount(evidence.classes)
        figures |= {f"TPR{suffix}": accepted.mean(), f"Weakest class{suffix}": by_class.min()}
    if others:
        far = [gate.accepted(images) for other in others for images in (other.train, other.test)]
        figures["Other sets accepted"] = np.concatenate(far).mean()
    drawn = [one_draw(data, gate, seed) for seed in range(draws)]
    return figures | {name: np.mean([draw[name] for draw in drawn]) for name in drawn[0]}


def main() -> None:
    options = image_sets.parser(__doc__, draws=10).parse_args()
    sets = image_sets.load(options)
    found = [measure(data, [s for s in sets if s is not data], options.draws) for data in sets]
    rows = [[name, *(f"{100 * each[name]:.1f}" for each in found)] for name in found[0]]
    print_table("The default fit, %", ["", *(data.name for data in sets)], rows)


if __name__ == "__main__":
    main()
