import numpy as np

from oodgate_detectors import (
    DETECTORS,
    MahalanobisPlusPlus,
    Rows,
    Training,
    choose_detector,
    foresee,
)
from tests.helpers import blobs


def chosen_shrinkage(features, labels):
    return MahalanobisPlusPlus.fit(Training(features, labels)).options["shrinkage"]


def test_few_classes_take_the_fixed_amount():
    training = Training(*blobs(classes=3))
    assert MahalanobisPlusPlus.fit(training).options == {"shrinkage": 0.9}
    assert choose_detector(training) is MahalanobisPlusPlus
    assert foresee(MahalanobisPlusPlus, training) is None


def test_shrinks_little_where_classes_differ_in_quiet_directions():
    random = np.random.default_rng(0)
    labels = np.arange(8).repeat(100)
    loud = random.normal(0, 1, (800, 10))
    quiet = random.normal(0, 0.15, (8, 10))[labels] + random.normal(0, 0.03, (800, 10))
    features = np.c_[np.full(800, 30), loud, quiet]
    assert chosen_shrinkage(features, labels) <= 0.1
    assert Training(features, labels).head_tuning[0] <= 0.1


def test_shrinks_much_where_the_covariance_is_only_sampling_noise():
    random = np.random.default_rng(0)
    labels = np.arange(8).repeat(25)
    features = 5 + random.normal(0, 0.4, (8, 100))[labels] + random.normal(0, 1, (200, 100))
    assert chosen_shrinkage(features, labels) >= 0.7


def uneven(labels, seed):
    """Rows whose noise varies widely, which hides an unknown class from a plain distance."""
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(9).normal(0, 0.5, (16, 100))
    noise = random.normal(size=(len(labels), 100)) * random.uniform(0.4, 1.3, (len(labels), 1))
    return 3 + centres[labels] + noise


def test_auto_finds_the_better_detector_and_foresees_its_fpr():
    labels = np.arange(10).repeat(60)
    training = Training(uneven(labels, 0), labels)
    known, unknown = uneven(labels, 1), uneven(np.arange(10, 16).repeat(60), 2)
    chosen, rates = choose_detector(training), {}
    for kind in (MahalanobisPlusPlus, chosen, DETECTORS["knn"]):
        score = kind.fit(training).score
        rates[kind] = np.mean(score(unknown) >= np.quantile(score(known), 0.05))
        low, high = foresee(kind, training).fpr_range
        assert low <= rates[kind] <= high
    assert rates[chosen] < rates[MahalanobisPlusPlus] / 2


def test_auto_passes_over_a_detector_that_lets_far_rows_through():
    labels = np.arange(10).repeat(60)
    features = uneven(labels, 0)
    # Caricatures: far beyond a class, where only a relative score finds them familiar.
    means = features.reshape(10, 60, -1).mean(axis=1)
    far = means + 4 * (means - means.mean(axis=0))
    unguarded = Training(features, labels)
    detector = choose_detector(unguarded).fit(unguarded)
    assert np.mean(detector.score(far) >= detector.calibrate(unguarded).threshold(0.95)) > 0.5
    assert choose_detector(Training(features, labels, far=Rows.of(far))) is MahalanobisPlusPlus
