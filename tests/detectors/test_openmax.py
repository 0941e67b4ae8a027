import numpy as np
import pytest
from scipy.stats import weibull_min

from oodgate_detectors import OpenMax


def test_weibulls_match_scipy_on_the_tail_of_right_answers():
    distances = np.random.default_rng(0).gamma(20, size=(400, 2))
    labels = np.arange(400) % 2
    predicted = np.where(np.arange(400) < 40, 1 - labels, labels)
    distances[:40] = 1000
    openmax = OpenMax.fit(distances, labels, predicted)
    for label in range(2):
        shape, _, scale = weibull_min.fit(np.sort(distances[40 + label :: 2, label])[-20:], floc=0)
        found = openmax.shape[label], openmax.scale[label]
        assert found == pytest.approx((shape, scale), rel=1e-3)


def test_the_score_is_the_probability_left_to_known_classes():
    openmax = OpenMax(np.array([2.0, 3, 4]), np.array([5.0, 6, 7]), np.ones(3), alpha=2)
    distances, probabilities = np.array([[4.0, 6, 9]]), np.array([[0.3, 0.6, 0.1]])
    cdf = weibull_min.cdf(distances[0], openmax.shape, openmax.shift, openmax.scale)
    expected = (probabilities[0] * (1 - np.array([0.5, 1, 0]) * cdf)).sum()
    assert openmax.score(distances, probabilities) == pytest.approx([expected])


def test_equal_distances_and_missing_classes_still_score():
    labels = np.zeros(30, dtype=np.int64)
    openmax = OpenMax.fit(np.ones((30, 2)), labels, labels)
    scores = openmax.score(np.array([[0.1, 9], [1e9, 1e9]]), np.array([[1.0, 0], [0, 1]]))
    assert scores == pytest.approx([1, 0])
