"""How often the summary's range for near unknowns holds, on sets with train/ and test/.

Each draw fits 30 images from each of 70% of a set's classes, and measures on the other classes.
"""

from collections import defaultdict

import numpy as np

from benchmarks import image_sets
from benchmarks.common import print_table
from benchmarks.image_sets import some_of
from oodgate.fitting.findings import FEWEST_CLASSES_TO_FORETELL
from oodgate.fitting.training_set import TrainingSet
from oodgate_detectors import MahalanobisPlusPlus, foresee
from oodgate_detectors.stats.metrics import point_figures

KNOWN_CLASS_SHARE, IMAGES_A_CLASS = 0.7, 30


def main() -> None:
    options = image_sets.parser(__doc__, draws=20).parse_args()
    held = defaultdict(list)
    for name, train, test in image_sets.load(options):
        labels = train.dataset.labels
        count = round(KNOWN_CLASS_SHARE * len(labels))
        for seed in range(options.draws if count >= FEWEST_CLASSES_TO_FORETELL else 0):
            random = np.random.default_rng(seed)
            classes = np.sort(random.permutation(len(labels))[:count])
            fitted = some_of(train, classes, IMAGES_A_CLASS, random)
            training = TrainingSet(fitted.dataset.labels, fitted).training()
            scores = MahalanobisPlusPlus.fit(training).score(test.outputs.features)
            known = np.isin(test.dataset.classes(labels), classes)
            low, high = foresee(MahalanobisPlusPlus, training).fpr_range
            held[name].append(low <= point_figures(scores[known], scores[~known])[0] <= high)
    shares = {name: np.mean(hits) for name, hits in held.items()}
    row = [f"{100 * share:.0f}" for share in (*shares.values(), np.mean(list(shares.values())))]
    print_table(f"Draws in which the range held, % ({options.backbone})", [*shares, "Mean"], [row])


if __name__ == "__main__":
    main()
