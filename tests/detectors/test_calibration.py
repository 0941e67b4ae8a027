import numpy as np
import pytest

from oodgate_detectors import Calibration, DetectorError, rows_needed


@pytest.mark.parametrize(
    ("count", "tpr", "rank"), [(19, 0.95, 1), (9, 0.9, 1), (38, 0.95, 1), (99, 0.9, 10)]
)
def test_the_threshold_is_the_kth_smallest_in_exact_arithmetic(count, tpr, rank):
    assert Calibration(np.arange(count, 0, -1)).threshold(tpr) == rank


def test_too_few_scores_name_a_tpr_that_works():
    assert [rows_needed(tpr) for tpr in (0.9, 0.95, 0.97)] == [9, 19, 33]
    with pytest.raises(DetectorError, match=r"needs 19 .* highest possible is 0\.947368$"):
        Calibration(np.arange(18)).threshold(0.95)
    assert Calibration(np.arange(18)).threshold(0.947368) == 0


@pytest.mark.parametrize("tpr", [0, 1, 95, float("nan")])
def test_a_tpr_is_a_share(tpr):
    with pytest.raises(DetectorError, match="between 0 and 1"):
        Calibration(np.arange(100)).threshold(tpr)


def test_p_values_count_ties():
    assert [Calibration([1, 2, 2, 3]).p_value(score) for score in (0, 2, 9)] == [0.2, 0.8, 1]


def test_the_interval_matches_a_simulation():
    draws = np.random.default_rng(0).random((4000, 150))
    true_tprs = [1 - Calibration(scores).threshold(0.95) for scores in draws]
    simulated = np.mean(true_tprs), *np.quantile(true_tprs, [0.025, 0.975])
    assert Calibration(draws[0]).expected_tpr(0.95) == pytest.approx(simulated, abs=0.004)
