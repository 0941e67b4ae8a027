import numpy as np
import pytest
from scipy.stats import norm

from oodgate_detectors import Calibration, ClassCalibration, DetectorError, rows_needed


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


def test_each_class_gets_its_own_threshold_and_a_thin_one_the_shared():
    random = np.random.default_rng(0)
    scores = np.r_[random.normal(0, 1, 900), random.normal(-3, 1, 59), 0.5]
    classes = np.repeat([0, 1, 2], [900, 59, 1])
    calibration = ClassCalibration(scores, classes, 4, 0.95)
    own = [np.sort(scores[classes == 0])[44], np.sort(scores[classes == 1])[2]]
    assert calibration.thresholds(0.95)[:2].tolist() == own
    shared = Calibration(scores).threshold(0.95)
    assert calibration.thresholds(0.95)[2:] == pytest.approx([shared] * 2, abs=0.1)
    assert calibration.expected_tpr(0.95)[0] == pytest.approx(0.95, abs=0.001)
    with pytest.raises(DetectorError, match=r"highest possible is 0\.975"):
        calibration.thresholds(0.999)


@pytest.mark.parametrize(("classes", "each", "spread"), [(10, 4, 0), (40, 20, 3), (5, 50, 1)])
def test_the_interval_by_class_holds_where_classes_borrow_scores(classes, each, spread):
    random, labels, held = np.random.default_rng(0), np.arange(classes).repeat(each), []
    for _ in range(200):
        centres = random.normal(0, spread, classes)
        found = ClassCalibration(random.normal(centres[labels]), labels, classes, 0.95)
        _, low, high = found.expected_tpr(0.95)
        held.append(low <= norm.sf(found.thresholds(0.95), centres).mean() <= high)
    assert 0.9 <= np.mean(held) < 1
