"""Every detector beside pytorch-ood's Mahalanobis, on three or more sets with train/ and test/.

Each draw fits 70% of a set's classes. Its other classes are the near unknowns, and the other sets
the far ones. The learned gates train on the next set, which is then not among their far unknowns.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import torch
from pytorch_ood.detector import Mahalanobis

from benchmarks import image_sets
from benchmarks.common import print_table
from benchmarks.image_sets import ImageSet, some_of
from oodgate.fitting.training_set import TrainingSet
from oodgate_detectors import DETECTORS, DetectorError, Training, choose_detector
from oodgate_detectors.stats.metrics import point_figures

KNOWN_CLASS_SHARE = 0.7
MOST_A_CLASS = 100
OUTLIERS_A_CLASS = 20
PUBLISHED = "mahalanobis++, shrinkage 0"
Scorer = Callable[[np.ndarray], np.ndarray]


def fitted(training: Training, names: list[str]) -> Iterator[tuple[str, Scorer, float]]:
    """Each detector that applies, and its threshold."""
    peer, rows = Mahalanobis(None), training.sample
    peer.fit_features(torch.tensor(rows.features), torch.tensor(rows.labels))
    yield "pytorch-ood", lambda x: -peer.predict_features(torch.tensor(x)).numpy(), np.nan
    recipes = {PUBLISHED: (DETECTORS["mahalanobis++"], {"shrinkage": 0})}
    recipes["auto"] = choose_detector(training), {}
    for name, (kind, options) in (recipes | {n: (DETECTORS[n], {}) for n in names}).items():
        try:
            detector = kind.fit(training, **options)
        except DetectorError:
            continue
        yield name, detector.score, detector.calibrate(training).threshold(0.95)


def one_draw(
    sets: list[ImageSet], seed: int, names: list[str]
) -> Iterator[tuple[str, list[float]]]:
    """Near FPR@95, far FPR, TPR and near AUROC of each detector that is fitted on the first set."""
    random, (data, *others) = np.random.default_rng(seed), sets
    labels = data.train.dataset.labels
    classes = np.sort(random.permutation(len(labels))[: round(KNOWN_CLASS_SHARE * len(labels))])
    train = some_of(data.train, classes, MOST_A_CLASS, random)
    outliers = some_of(others[0].train, np.arange(10), OUTLIERS_A_CLASS, random)
    training_set = TrainingSet(train.dataset.labels, train, outliers=outliers)
    is_known = np.isin(data.test.dataset.classes(labels), classes)
    for name, score, threshold in fitted(training_set.training(), names):
        scores = score(data.test.outputs.features)
        known, near = scores[is_known], scores[~is_known]
        unseen = others[1:] if name.startswith("learned") else others
        far = np.concatenate([score(other.test.outputs.features) for other in unseen])
        (near_fpr, auroc, _), far_fpr = point_figures(known, near), point_figures(known, far)[0]
        tpr = np.nan if np.isnan(threshold) else np.mean(known >= threshold)
        yield name, [near_fpr, far_fpr, tpr, auroc]


def main() -> None:
    parser = image_sets.parser(__doc__, draws=10)
    parser.add_argument("--only", nargs="+", choices=DETECTORS, default=list(DETECTORS))
    options = parser.parse_args()
    sets = image_sets.load(options)
    found = defaultdict(lambda: np.full((len(sets), options.draws, 4), np.nan))
    for place, seed in np.ndindex(len(sets), options.draws):
        for name, figures in one_draw(sets[place:] + sets[:place], seed, options.only):
            found[name][place, seed] = figures
    means = {name: 100 * values.mean(axis=1).T for name, values in found.items()}
    rows = [
        [
            name,
            *(f"{value:.1f}" for value in (*near, near.mean())),
            f"{near.mean() / means[PUBLISHED][0].mean():.2f}",
            f"{auroc.mean():.1f}",
            f"{far.mean():.1f}",
            "" if np.isnan(tpr).any() else " / ".join(f"{value:.1f}" for value in tpr),
        ]
        for name, (near, far, tpr, auroc) in sorted(means.items(), key=lambda m: m[1][0].mean())
    ]
    head = ["", *(data.name for data in sets), "Mean", "Ratio", "AUROC", "Far FPR@95", "TPR"]
    print_table(f"Near FPR@95, % ({options.backbone}, {options.draws} draws)", head, rows)


if __name__ == "__main__":
    main()
