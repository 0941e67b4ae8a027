import tracemalloc

import numpy as np
import pytest

from oodgate_detectors import (
    DETECTORS,
    DetectorError,
    Head,
    MahalanobisPlusPlus,
    Moments,
    Rows,
    Training,
)
from oodgate_detectors.training import fold, fold_assignment
from tests.detectors import network
from tests.helpers import blobs


def test_moments_merge_exactly_even_far_from_zero_and_with_absent_classes():
    features, labels = blobs()
    features += 1e6
    parts = [Moments.of(features[p], labels[p], 6) for p in np.split(np.arange(360), [50, 200])]
    merged = parts[0] + parts[1] + parts[2]
    means = features.reshape(6, 60, -1).mean(axis=1)
    residuals = features - means[labels]
    np.testing.assert_allclose(merged.means, means, rtol=1e-14)
    np.testing.assert_allclose(merged.scatter, residuals.T @ residuals, atol=1e-6)


def test_large_mapped_data_gives_exact_statistics_and_its_tpr_from_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(fold, "MOST_SAMPLED_ROWS", 2000)
    monkeypatch.setattr(fold_assignment, "MOST_GROWTH_ROWS", 2000)
    monkeypatch.setattr(fold_assignment, "ANCHORS_A_CLASS", (100, 100))
    features, labels = blobs(per_class=10_000, width=200)
    np.save(tmp_path / "features.npy", features)
    MahalanobisPlusPlus.fit(Training(*blobs()))  # Imports are not the data's memory.
    tracemalloc.start()
    training = Training(np.load(tmp_path / "features.npy", mmap_mode="r"), labels)
    detector = MahalanobisPlusPlus.fit(training)
    calibration = detector.calibrate(training)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes / 2
    assert 2000 <= len(calibration.scores) < 2100
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    np.testing.assert_allclose(detector.metric.class_means, unit.reshape(6, -1, 200).mean(axis=1))
    fresh = detector.score(blobs(per_class=1000, width=200, seed=1)[0])
    assert np.mean(fresh >= calibration.threshold(0.95)) == pytest.approx(0.95, abs=0.02)


FEATURES, LABELS = blobs()


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"labels": LABELS + 1}, "0 to K - 1"),
        ({"labels": LABELS / 2}, "integer label"),
        ({"features": FEATURES[:0], "labels": LABELS[:0]}, "filled"),
        ({"features": np.r_[FEATURES[1:], np.full((1, 24), np.nan)]}, "NaN"),
        ({"shrinkage": 2}, "from 0 to 1"),
        ({"logits": FEATURES}, "6 classes"),
        ({"head": Head(FEATURES[:5], np.zeros(5))}, "the head needs"),
        ({"groups": [1, 2]}, "integer group number"),
        ({"outliers": Rows.of(FEATURES[:, :5])}, "24 wide"),
        ({"validation": Rows.of(FEATURES)}, "need labels"),
    ],
)
def test_bad_data_is_refused(changes, phrase):
    with pytest.raises(DetectorError, match=phrase):
        Training(**{"features": FEATURES, "labels": LABELS} | changes)


def test_a_head_may_be_in_half_precision_or_a_list():
    def scores(*head):
        training = Training(network.FEATURES, network.LABELS, head=Head(*head))
        return DETECTORS["vim"].fit(training).score(network.QUERIES)

    half = network.W.astype(np.float16)
    np.testing.assert_allclose(
        scores(half, network.B.tolist()), scores(half.astype(float), network.B)
    )


@pytest.mark.parametrize(
    ("given", "phrase"),
    [
        (lambda: {"logits": np.full((480, 6), np.nan)}, "logit is not finite"),
        (lambda: {"head": Head(network.W * np.nan, network.B)}, "weight is not finite"),
        (lambda: {"groups": ["monday", "friday"] * 240}, "integer group"),
        (lambda: {"outliers": network.OUTLIERS}, "Rows.of"),
    ],
)
def test_wrong_extras_are_named(given, phrase):
    with pytest.raises(DetectorError, match=phrase):
        Training(network.FEATURES, network.LABELS, **given())


def test_the_learned_gate_keeps_its_tpr_on_small_classes_or_refuses_them():
    random = np.random.default_rng(0)
    centres = random.normal(1, 0.3, (13, 400))

    def draw(labels):
        return random.normal(centres[labels], 0.6), labels

    outliers = Rows.of(draw(np.arange(10, 13).repeat(10))[0])
    training = Training(*draw(np.arange(10).repeat(5)), outliers=outliers)
    detector = DETECTORS["learned+"].fit(training)
    fresh = detector.score(draw(np.arange(10).repeat(50))[0])
    assert np.mean(fresh >= detector.calibrate(training).threshold(0.95)) > 0.9
    with pytest.raises(DetectorError, match="5 images in most classes"):
        DETECTORS["learned+"].fit(Training(*draw(np.arange(10).repeat(3)), outliers=outliers))


def test_copies_widen_the_gaussians_and_set_no_threshold():
    (features, labels), fresh = blobs(), blobs(seed=1)[0]
    fault = np.random.default_rng(0).normal(0, 0.25, 24)
    plain = Training(features, labels)
    shares = []
    for training in (plain, plain.with_copies(Rows.of(features + fault, labels))):
        detector = MahalanobisPlusPlus.fit(training)
        calibration = detector.calibrate(training)
        assert len(calibration.scores) == len(labels)
        scores = detector.score(fresh), detector.score(fresh + fault)
        shares.append(np.mean(scores >= np.float64(calibration.threshold(0.95)), axis=1))
    assert shares[0][1] < 0.9
    assert shares[1] == pytest.approx([0.95, 0.95], abs=0.03)
