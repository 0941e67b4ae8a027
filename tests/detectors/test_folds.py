import numpy as np
import pytest

from oodgate_detectors import Calibration, MahalanobisPlusPlus, OutOfFold, assign_folds, folds
from tests.helpers import blobs


def shots(scenes, repeats, jitter, seed):
    """Each scene shot several times; `jitter` is a shot's spread relative to the scenes'."""
    features, labels = blobs(per_class=scenes, width=96, seed=seed)
    features, labels = features.repeat(repeats, axis=0), labels.repeat(repeats)
    return features + np.random.default_rng(seed + 50).normal(0, jitter, features.shape), labels


def fresh_tpr(features, labels, index, jitter):
    held_out = -OutOfFold(features, labels, index).distances(0.5).min(axis=1)
    detector = MahalanobisPlusPlus.fit(features, labels, shrinkage=0.5)
    fresh, _ = shots(300, 1, jitter, seed=1)
    return np.mean(detector.score(fresh) >= Calibration(held_out).threshold(0.95))


def test_independent_rows_are_spread_evenly_and_repeatably():
    features, labels = shots(60, 1, 0, seed=0)
    found = assign_folds(features, labels)
    assert not len(found.clustered_classes)
    assert not found.has_near_copy.any()
    assert (np.bincount(5 * labels + found.index) == 12).all()
    assert np.array_equal(found.index, assign_folds(features, labels).index)
    assert 0.93 <= fresh_tpr(features, labels, found.index, 0) <= 0.985


@pytest.mark.parametrize(
    ("scenes", "repeats", "jitter"), [(20, 4, 0.1), (5, 12, 0.8)], ids=["bursts", "few scenes"]
)
def test_repeated_shots_keep_the_tpr_that_random_folds_lose(scenes, repeats, jitter):
    features, labels = shots(scenes, repeats, jitter, seed=0)
    assert fresh_tpr(features, labels, np.arange(len(labels)) % 5, jitter) < 0.5
    assert fresh_tpr(features, labels, assign_folds(features, labels).index, jitter) > 0.92


def test_tiny_and_identical_classes_span_two_folds():
    features, labels = blobs(classes=2)
    features = np.vstack([features, np.ones((3, 24)), np.eye(24)[:2]])
    labels = np.r_[labels, 2, 2, 2, 3, 3]
    index = assign_folds(features, labels).index
    assert [len(set(index[labels == label])) for label in range(4)] == [5, 5, 3, 2]


def test_rows_past_the_clustering_limit_follow_their_copies(monkeypatch):
    monkeypatch.setattr(folds, "MOST_CLUSTERED_ROWS", 70)
    features, labels = shots(10, 8, 0.05, seed=0)
    assert not np.ptp(assign_folds(features, labels).index.reshape(-1, 8), axis=1).any()
