import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics

from oodgate_detectors import DetectorError, roc_curve, separation, share


@pytest.mark.parametrize("digits", [0, 9], ids=["ties", "none"])
@pytest.mark.parametrize("count", [20, 3001])
def test_figures_match_scikit_learn(digits, count):
    random = np.random.default_rng(0)
    known, unknown = random.normal(1, 1, count).round(digits), random.normal(size=70).round(digits)
    truth, scores = np.repeat([1, 0], [count, 70]), np.r_[known, unknown]
    fpr, tpr, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    found = separation(known, unknown)
    assert found.fpr95.value == pytest.approx(fpr[tpr >= 0.95][0])
    assert found.auroc.value == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert found.aupr.value == pytest.approx(metrics.average_precision_score(truth, scores))
    np.testing.assert_allclose(roc_curve(known, unknown), [fpr, tpr])


def test_intervals_cover_the_truth():
    random = np.random.default_rng(0)
    truths = norm.sf(1.5 + norm.ppf(0.05)), norm.cdf(1.5 / np.sqrt(2))
    covered = []
    for _ in range(100):
        found = separation(random.normal(1.5, 1, 200), random.normal(size=60))
        covered.append([f.low <= truth <= f.high for f, truth in zip(found, truths, strict=False)])
    assert (np.mean(covered, axis=0) >= 0.9).all()


def test_a_few_images_without_mistakes_are_no_certainty():
    found = separation(np.arange(100), [-1, -2, -3])
    assert (found.fpr95.value, found.auroc.value) == (0, 1)
    assert found.fpr95.high > 0.3
    assert found.auroc.low < 0.8


@pytest.mark.parametrize(
    ("hits", "low", "high"), [(0, 0, 0.308497), (3, 0.066740, 0.652453), (10, 0.691503, 1)]
)
def test_a_share_has_the_exact_interval(hits, low, high):
    expected = hits / 10, low, high
    assert share(np.arange(10) < hits) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("unknown", [[], [np.nan]])
def test_bad_scores_are_refused(unknown):
    with pytest.raises(DetectorError):
        separation([1, 2], unknown)
