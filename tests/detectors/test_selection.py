import numpy as np
import pytest

from oodgate_detectors import (
    DETECTORS,
    MahalanobisPlusPlus,
    Rows,
    Training,
    choose_detector,
    foresee,
)
from tests.helpers import blobs


def test_under_four_classes_auto_is_the_default():
    training = Training(*blobs(classes=3))
    assert MahalanobisPlusPlus.fit(training).options == {"shrinkage": 0.8}
    assert choose_detector(training) is MahalanobisPlusPlus
    assert foresee(MahalanobisPlusPlus, training) is None


def test_the_head_shrinks_little_where_classes_differ_in_quiet_directions():
    random = np.random.default_rng(0)
    labels = np.arange(8).repeat(100)
    loud = random.normal(0, 1, (800, 10))
    quiet = random.normal(0, 0.15, (8, 10))[labels] + random.normal(0, 0.03, (800, 10))
    assert Training(np.c_[np.full(800, 30), loud, quiet], labels).head_tuning[0] <= 0.1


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


def test_auto_keeps_out_far_rows_that_a_relative_score_lets_through():
    labels = np.arange(10).repeat(60)
    features = uneven(labels, 0)
    # Caricatures: far beyond a class, where only a relative score finds them familiar.
    means = features.reshape(10, 60, -1).mean(axis=1)
    far = Rows.of(means + 4 * (means - means.mean(axis=0)))
    training = Training(features, labels, far=far)
    assert foresee(DETECTORS["margin"], training).far > 0.5
    detector = choose_detector(training).fit(training)
    assert (detector.score_rows(far) < detector.calibrate(training).threshold(0.95)).all()


def test_counterexamples_reject_their_kinds_and_let_no_more_far_rows_through():
    labels, kinds = np.arange(10).repeat(60), np.arange(10, 13)
    examples = Rows.of(uneven(kinds.repeat(10), 3), kinds.repeat(10))
    training = Training(uneven(labels, 0), labels, outliers=examples)
    far = np.random.default_rng(0).normal(3, 3, (200, 100))
    shares = []
    for name in ("mahalanobis++", "counterexamples"):
        detector = DETECTORS[name].fit(training)
        threshold = detector.calibrate(training).threshold(0.95)
        sets = uneven(labels, 1), uneven(kinds.repeat(60), 2), far
        shares.append([np.mean(detector.score(rows) >= threshold) for rows in sets])
    assert shares[0][1] > 0.4
    assert shares[1] == pytest.approx([0.95, 0, 0], abs=0.03)
