import numpy as np
import pytest
from scipy.stats import weibull_min

from oodgate_detectors import Weibulls


def test_weibulls_match_scipy_on_the_tail_of_right_answers():
    distances = np.random.default_rng(0).gamma(20, size=(400, 2))
    labels = np.arange(400) % 2
    predicted = np.where(np.arange(400) < 40, 1 - labels, labels)
    distances[:40] = 1000
    weibulls = Weibulls.fit(distances[np.arange(400), labels], labels, predicted, 2)
    for label in range(2):
        shape, _, scale = weibull_min.fit(np.sort(distances[40 + label :: 2, label])[-20:], floc=0)
        found = weibulls.shape[label], weibulls.scale[label]
        assert found == pytest.approx((shape, scale), rel=1e-3)


def test_the_cdf_matches_scipy():
    weibulls = Weibulls(np.array([2.0, 3, 4]), np.array([5.0, 6, 7]), np.ones(3))
    distances = np.array([[4.0, 6, 0.5]])
    expected = weibull_min.cdf(distances, weibulls.shape, weibulls.shift, weibulls.scale)
    np.testing.assert_allclose(weibulls.cdf(distances), expected)


def test_equal_distances_and_missing_classes_still_fit():
    labels = np.zeros(30, dtype=np.int64)
    weibulls = Weibulls.fit(np.ones(30), labels, labels, 2)
    assert weibulls.cdf(np.array([0.1, 1e9])) == pytest.approx([0, 1])
