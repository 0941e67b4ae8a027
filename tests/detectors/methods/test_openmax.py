from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cosine, euclidean
from scipy.special import softmax
from scipy.stats import weibull_min

from oodgate_detectors import MahalanobisPlusPlus, OpenMax, Rows, Training, separation
from tests.detectors.network import FEATURES, LABELS, QUERIES, B, W, activations, training

DISTANCES = {
    "euclidean": euclidean,
    "cosine": cosine,
    "eucos": lambda a, b: euclidean(a, b) / 200 + cosine(a, b),
}


def logits(features):
    return features @ W.T + B


@pytest.mark.parametrize(
    ("embedding", "distance"), list(product(["features", "logits"], DISTANCES))
)
def test_matches_the_paper(embedding, distance):
    embed, measure = logits if embedding == "logits" else np.asarray, DISTANCES[distance]
    held_out, classes = activations(40, seed=4)

    def rightly_labelled(features, labels, c):
        return embed(features[(labels == c) & (logits(features).argmax(axis=1) == c)])

    centroids = [rightly_labelled(FEATURES, LABELS, c).mean(axis=0) for c in range(6)]
    tails = [
        sorted(measure(x, centroids[c]) for x in rightly_labelled(held_out, classes, c))[-20:]
        for c in range(6)
    ]
    weibulls = [weibull_min(*weibull_min.fit(tail, floc=0)) for tail in tails]
    data = training(validation=Rows.of(held_out, classes))
    for ranking, weighting in product(["logit", "centroid"], ["logits", "probabilities"]):
        options = {"ranking": ranking, "weighting": weighting, "tail": 20, "alpha": 3}
        detector = OpenMax.fit(data, embedding=embedding, distance=distance, **options)
        for h, found in zip(QUERIES, detector.probabilities(QUERIES), strict=True):
            far = [measure(embed(h), centroid) for centroid in centroids]
            values = logits(h) if weighting == "logits" else softmax(logits(h))
            kept = values.copy()
            for rank, c in enumerate(np.argsort(-logits(h) if ranking == "logit" else far)[:3], 1):
                kept[c] *= 1 - (4 - rank) / 3 * weibulls[c].cdf(far[c])
            expected = np.r_[kept, (values - kept).sum()]
            expected = softmax(expected) if weighting == "logits" else expected
            np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_default_weighs_every_class_by_its_whitened_distance():
    data = training()
    detector = OpenMax.fit(data)
    far = np.sqrt(MahalanobisPlusPlus.fit(data).metric.distances(QUERIES))
    survival = weibull_min.sf(far, detector.weibulls.shape, 0, detector.weibulls.scale)
    expected = (softmax(logits(QUERIES), axis=1) * survival).sum(axis=1)
    np.testing.assert_allclose(detector.score(QUERIES), expected, atol=1e-12)


def test_only_the_papers_weighting_fails_under_a_logit_offset():
    known, unknown = activations(50, 5)[0], activations(20, 6, range(6, 20))[0]

    def auroc(offset, **options):
        data = Training(FEATURES, LABELS, logits=logits(FEATURES) + offset, shrinkage=0.5)
        score = OpenMax.fit(data, **options).score
        return separation(*(score(x, logits(x) + offset) for x in (known, unknown))).auroc.value

    assert auroc(-30) == pytest.approx(auroc(0), abs=1e-3)
    assert auroc(0) > 0.8
    assert auroc(-30, weighting="logits") < 0.6


def test_the_rule_rejects_where_unknown_wins_or_all_are_low():
    detector = OpenMax.fit(training(), rule="top")
    rows = activations(20, 3, range(12))[0]
    probabilities = detector.probabilities(rows)
    wins, low = probabilities.argmax(axis=1) == 6, probabilities[:, :6].max(axis=1) < 0.7
    assert wins.any()
    assert (low & ~wins).any()
    assert np.array_equal(detector.accepts(rows, threshold=0), ~wins)
    assert np.array_equal(detector.accepts(rows, threshold=0.7), ~(wins | low))
    assert np.array_equal(detector.score(rows) >= 0.7, ~(wins | low))
