import numpy as np
import pytest

from oodgate_detectors import MahalanobisPlusPlus, Training
from oodgate_detectors.training import fold_assignment
from oodgate_detectors.training.fold_assignment import assign_folds
from tests.helpers import blobs


def shots(scenes, repeats, jitter, seed):
    """Each scene shot several times; `jitter` is a shot's spread relative to the scenes'."""
    features, labels = blobs(per_class=scenes, width=96, seed=seed)
    features, labels = features.repeat(repeats, axis=0), labels.repeat(repeats)
    return features + np.random.default_rng(seed + 50).normal(0, jitter, features.shape), labels


def fresh_tpr(features, labels, jitter, groups=None):
    training = Training(features, labels, groups=groups, shrinkage=0.5)
    detector = MahalanobisPlusPlus.fit(training)
    fresh, _ = shots(300, 1, jitter, seed=1)
    return np.mean(detector.score(fresh) >= detector.calibrate(training).threshold(0.95))


def test_independent_rows_are_spread_evenly_and_repeatably():
    features, labels = shots(60, 1, 0, seed=0)
    found = assign_folds(features, labels)
    assert found.repeated_share == 0
    assert (np.bincount(5 * labels + found.index) == 12).all()
    assert np.array_equal(found.index, assign_folds(features, labels).index)
    assert 0.93 <= fresh_tpr(features, labels, 0) <= 0.985


@pytest.mark.parametrize(
    ("scenes", "repeats", "jitter"), [(20, 4, 0.1), (5, 12, 0.8)], ids=["bursts", "few scenes"]
)
def test_repeated_shots_keep_the_tpr_that_random_folds_lose(scenes, repeats, jitter):
    features, labels = shots(scenes, repeats, jitter, seed=0)
    assert fresh_tpr(features, labels, jitter, np.arange(len(labels)) % 5) < 0.5
    assert fresh_tpr(features, labels, jitter) > 0.92


def test_tiny_and_identical_classes_span_two_folds():
    features, labels = blobs(classes=2)
    features = np.vstack([features, np.ones((3, 24)), np.eye(24)[:2]])
    labels = np.r_[labels, 2, 2, 2, 3, 3]
    index = assign_folds(features, labels).index
    assert [len(set(index[labels == label])) for label in range(4)] == [5, 5, 3, 2]


def test_rows_past_the_clustering_limit_follow_their_copies(monkeypatch):
    monkeypatch.setattr(fold_assignment, "ANCHORS_A_CLASS", (70, 70))
    features, labels = shots(10, 8, 0.05, seed=0)
    assert not np.ptp(assign_folds(features, labels).index.reshape(-1, 8), axis=1).any()


def test_given_groups_stay_whole_across_classes_and_a_lone_one_is_named():
    features, labels = blobs(classes=3)
    groups = np.r_[np.arange(120) % 7, np.full(60, 7)]
    groups[:10] = -1
    found = assign_folds(features, labels, groups)
    assert all(np.ptp(found.index[groups == group]) == 0 for group in range(7))
    assert len(set(found.index[labels == 1])) == 5
    assert found.one_group_classes.tolist() == [2]


def test_a_class_of_three_looks_is_not_taken_for_three_scenes():
    looks, _ = blobs(classes=3, per_class=80, width=96)
    training = Training(looks, np.zeros(240, int))
    detector = MahalanobisPlusPlus.fit(training)
    fresh, labels = blobs(classes=6, per_class=200, width=96, seed=1)
    threshold = detector.calibrate(training).threshold(0.95)
    assert all(len(set(each)) >= 4 for each in training.folds.index.reshape(3, 80))
    assert np.mean(detector.score(fresh[labels >= 3]) >= threshold) == 0


def test_the_versions_of_a_photo_share_a_fold_however_unlike_they_are():
    features, labels = blobs(classes=2)
    photos = np.r_[np.arange(60) // 4, np.full(60, 15)]
    index = assign_folds(features, labels, photos=photos).index
    assert not np.ptp(index[:60].reshape(15, 4), axis=1).any()
    assert len(set(index[:60])) == len(set(index[60:])) == 5
