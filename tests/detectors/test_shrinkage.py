import numpy as np

from oodgate_detectors import OutOfFold, choose_head_shrinkage, choose_shrinkage
from tests.helpers import blobs


def test_few_classes_take_the_fixed_amount():
    features, labels = blobs(classes=3)
    assert choose_shrinkage(features, labels, np.arange(len(labels)) % 5) == 0.9


def test_shrinks_little_where_classes_differ_in_quiet_directions():
    random = np.random.default_rng(0)
    labels = np.arange(8).repeat(100)
    loud = random.normal(0, 1, (800, 10))
    quiet = random.normal(0, 0.15, (8, 10))[labels] + random.normal(0, 0.03, (800, 10))
    features = np.c_[np.full(800, 30), loud, quiet]
    folds = np.arange(800) % 5
    assert choose_shrinkage(features, labels, folds) <= 0.1
    assert choose_head_shrinkage(OutOfFold(features, labels, folds)) <= 0.1


def test_shrinks_much_where_the_covariance_is_only_sampling_noise():
    random = np.random.default_rng(0)
    labels = np.arange(8).repeat(25)
    features = 5 + random.normal(0, 0.4, (8, 100))[labels] + random.normal(0, 1, (200, 100))
    assert choose_shrinkage(features, labels, np.arange(200) % 5) >= 0.7
