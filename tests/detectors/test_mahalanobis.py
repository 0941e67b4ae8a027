import numpy as np
import pytest
from sklearn.covariance import empirical_covariance, shrunk_covariance
from sklearn.preprocessing import normalize

from oodgate_detectors import DetectorError, MahalanobisPlusPlus, OutOfFold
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

    detector = MahalanobisPlusPlus.fit(features, labels, shrinkage=shrinkage)

    np.testing.assert_allclose(detector.class_means, means)
    np.testing.assert_allclose(detector.score(7 * queries), expected, rtol=1e-6)
    np.testing.assert_allclose(detector.score(queries[:1]), expected[:1], rtol=1e-6)


def test_out_of_fold_distances_come_from_a_fit_without_the_fold():
    features, labels = blobs()
    folds = np.arange(len(labels)) % 5
    without = MahalanobisPlusPlus.fit(features[folds != 2], labels[folds != 2], shrinkage=0.5)
    found = OutOfFold(features, labels, folds).distances(0.5)
    # Classes of 60 and 48 rows inflate distances by 61/59 and 49/47.
    expected = without.distances(features[folds == 2]) * (61 / 59) / (49 / 47)
    np.testing.assert_allclose(found[folds == 2], expected)


def test_out_of_fold_distances_match_fresh_ones_with_two_rows_a_class():
    features, labels = blobs(classes=200, per_class=2)
    folds = np.arange(len(labels)) % 5
    held_out = OutOfFold(features, labels, folds).distances(0.9).min(axis=1)
    detector = MahalanobisPlusPlus.fit(features, labels, shrinkage=0.9)
    fresh = -detector.score(blobs(classes=200, per_class=5, seed=1)[0])
    assert held_out.mean() == pytest.approx(fresh.mean(), rel=0.1)


@pytest.mark.parametrize("row", [[0] * 24, [np.nan] * 24, [np.inf] + [1] * 23, [1] * 23])
def test_a_bad_feature_is_an_error_not_a_score(row):
    with pytest.raises(DetectorError):
        MahalanobisPlusPlus.fit(*blobs(), shrinkage=0.5).score([row])


def test_bad_fits_are_refused():
    features, labels = blobs()
    with pytest.raises(DetectorError, match="0 to K - 1"):
        MahalanobisPlusPlus.fit(features, labels + 1, shrinkage=0.5)
    with pytest.raises(DetectorError, match="from 0 to 1"):
        MahalanobisPlusPlus.fit(features, labels, shrinkage=2)
    with pytest.raises(DetectorError, match="nothing varies"):
        MahalanobisPlusPlus.fit(np.ones_like(features), labels, shrinkage=0.5)
