import numpy as np
import pytest
from sklearn.covariance import empirical_covariance, shrunk_covariance
from sklearn.preprocessing import normalize

from oodgate_detectors import DetectorError, MahalanobisPlusPlus, Training
from tests.helpers import blobs


@pytest.mark.parametrize("shrinkage", [0, 0.3, 1])
@pytest.mark.parametrize("width", [24, 150], ids=["more rows than width", "fewer"])
def test_matches_the_formula(shrinkage, width):
    features, labels = blobs(per_class=15, width=width)
    queries = normalize(blobs(per_class=5, width=width, seed=1)[0])
    unit = normalize(features)
    means = np.stack([unit[labels == label].mean(axis=0) for label in range(6)])
    covariance = empirical_covariance(unit - means[labels], assume_centered=True)
    precision = np.linalg.pinv(shrunk_covariance(covariance, shrinkage), 1e-12, hermitian=True)
    expected = [-min((u - m) @ precision @ (u - m) for m in means) for u in queries]

    detector = MahalanobisPlusPlus.fit(Training(features, labels), shrinkage=shrinkage)

    np.testing.assert_allclose(detector.metric.class_means, means)
    np.testing.assert_allclose(detector.score(7 * queries), expected, rtol=1e-6)
    np.testing.assert_allclose(detector.score(queries[:1]), expected[:1], rtol=1e-6)


@pytest.mark.parametrize("width", [24, 400], ids=["more rows than width", "fewer"])
def test_held_out_scores_come_from_a_fit_without_the_fold(width):
    features, labels = blobs(width=width)
    folds = np.arange(len(labels)) % 5
    training = Training(features, labels, groups=folds, shrinkage=0.5)
    rest = Training(features[folds != 2], labels[folds != 2], shrinkage=0.5)
    found = MahalanobisPlusPlus.fit(training).held_out_scores(training)
    # Classes of 60 and 48 rows inflate distances by 61/59 and 49/47.
    expected = MahalanobisPlusPlus.fit(rest).score(features[folds == 2]) * (61 / 59) / (49 / 47)
    np.testing.assert_allclose(found[folds == 2], expected)


def test_held_out_scores_match_fresh_ones_with_two_rows_a_class():
    training = Training(*blobs(classes=200, per_class=2), shrinkage=0.9)
    detector = MahalanobisPlusPlus.fit(training)
    fresh = detector.score(blobs(classes=200, per_class=5, seed=1)[0])
    assert detector.held_out_scores(training).mean() == pytest.approx(fresh.mean(), rel=0.1)


def test_identical_rows_are_refused():
    features, labels = blobs()
    with pytest.raises(DetectorError, match="nothing varies"):
        MahalanobisPlusPlus.fit(Training(np.ones_like(features), labels))
