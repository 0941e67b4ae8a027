import numpy as np
import pytest

from oodgate.errors import OodgateError
from oodgate.service.page.distribution import MOST_BINS, distribution, histogram


@pytest.mark.parametrize("count", [1, 2, 19, 200, 100_000])
@pytest.mark.parametrize("scale", [0, 1e-9, 1, 5000])
def test_every_score_is_in_one_of_a_few_bins(count, scale):
    scores = np.sort(np.random.default_rng(0).normal(size=count)) * scale
    found = histogram(scores)
    assert sum(found.counts) == count
    assert min(found.counts) >= 0
    assert len(found.edges) - 1 == len(found.counts) <= MOST_BINS + 2
    assert found.edges == sorted(found.edges)
    assert (found.edges[0], found.edges[-1]) == (scores[0], scores[-1])


def test_an_outlier_does_not_flatten_the_rest():
    scores = np.r_[-1e9, np.linspace(0, 1, 999)]
    found = histogram(scores)
    assert found.edges[1] >= 0
    assert found.counts[1:-1] == np.histogram(scores, found.edges[1:-1])[0].tolist()


def test_the_highest_tpr_is_the_highest_allowed(gate):
    highest = distribution(gate, None, 0).highest_tpr
    lowest = gate.thresholds.calibration_of(0).scores[0]
    assert distribution(gate, highest, 0).thresholds == [lowest] * 5
    with pytest.raises(OodgateError, match="highest possible"):
        distribution(gate, highest + 1e-4, 0)


def test_a_label_that_the_gate_lacks(gate):
    with pytest.raises(OodgateError, match="0 to 4"):
        distribution(gate, None, 5)
