import numpy as np
import pytest
from scipy.optimize import brentq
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


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("true_shape", [0.5, 8, 120])
def test_the_fit_solves_the_likelihood_equation_in_any_unit(unit, true_shape):
    sample, labels = np.random.default_rng(0).weibull(true_shape, 20), np.zeros(20, np.int64)
    logs = np.log(sample / sample.max())
    shape = brentq(
        lambda k: 1 / k + logs.mean() - np.average(logs, weights=np.exp(k * logs)), 0.01, 200
    )
    scale = unit * np.mean(sample**shape) ** (1 / shape)
    found = Weibulls.fit(unit * sample, labels, labels, 1, tail=20)
    np.testing.assert_allclose([found.shape[0], found.scale[0]], [shape, scale], rtol=1e-5)


@pytest.mark.parametrize("spread", [0, 1e-12, 1e-4])
def test_nearly_equal_distances_get_the_capped_shape(spread):
    labels = np.zeros(30, np.int64)
    found = Weibulls.fit(3 + spread * np.linspace(0, 1, 30), labels, labels, 1)
    assert (found.shape[0], found.scale[0]) == pytest.approx((200, 3), rel=1e-4)
