"""Each detector against its formula, worked one row at a time with SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.spatial.distance import cosine, mahalanobis
from scipy.special import logsumexp, softmax
from scipy.stats import entropy
from sklearn.covariance import empirical_covariance, shrunk_covariance
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from oodgate_detectors import DETECTORS, separation
from tests.detectors.network import FEATURES, LABELS, QUERIES, B, W, activations, training

SHRINKAGE = 0.3
UNIT = normalize(FEATURES)
norm = np.linalg.norm


def logits(h):
    return h @ W.T + B


def means_of(rows):
    return np.array([rows[label == LABELS].mean(axis=0) for label in range(6)])


def within(rows):
    return empirical_covariance(rows - means_of(rows)[LABELS], assume_centered=True)


def distances(x, rows):
    precision = np.linalg.inv(shrunk_covariance(within(rows), SHRINKAGE))
    return np.array([mahalanobis(x, mean, precision) ** 2 for mean in means_of(rows)])


def relative(x, rows):
    ridge = SHRINKAGE * np.trace(within(rows)) / 40 * np.eye(40)
    precision = np.linalg.inv((1 - SHRINKAGE) * empirical_covariance(rows) + ridge)
    return mahalanobis(x, rows.mean(axis=0), precision) ** 2 - distances(x, rows).min()


def contrast(h):
    nearest, *others = np.sort(distances(h / norm(h), UNIT))
    return -nearest / np.mean(others)


def margins(queries):
    centre = means_of(UNIT).mean(axis=0)
    rows = normalize(UNIT - centre)

    def gains(x, label=None):
        d = distances(x, rows) * np.where(np.arange(6) == label, 81 / 79, 1)
        return np.array([1 - d[c] / np.delete(d, c).mean() for c in range(6)])

    typical = np.diag(means_of(np.array(list(map(gains, rows, LABELS)))))
    return [max(gains(x) / typical) for x in normalize(normalize(queries) - centre)]


def kl_matching(h):
    p = softmax(logits(FEATURES), axis=1)
    return -min(
        entropy(softmax(logits(h)), p[p.argmax(axis=1) == c].mean(axis=0)) for c in range(6)
    )


def reshaped(h, percentile, shape):
    top = np.isin(range(40), sorted(range(40), key=lambda i: -h[i])[: 40 - 40 * percentile // 100])
    return logsumexp(logits(shape(top, np.exp(h.sum() / h[top].sum()))))


def vim(h):
    origin = -np.linalg.pinv(W, 1e-10) @ B
    rest = np.linalg.svd(FEATURES - origin)[2][20:].T
    weight = logits(FEATURES).max(axis=1).mean() / norm((FEATURES - origin) @ rest, axis=1).mean()
    return logsumexp(logits(h)) - weight * norm((h - origin) @ rest)


def neco(h):
    steps = make_pipeline(StandardScaler(), PCA(0.9)).fit(FEATURES)
    return logits(h).max() * norm(steps.transform([h])) / norm(steps[0].transform([h]))


def fdbd(h):
    top = logits(h).argmax()
    gaps = [abs(logits(h)[c] - logits(h)[top]) / norm(W[c] - W[top]) for c in {*range(6)} - {top}]
    return sum(gaps) / norm(h - FEATURES.mean(axis=0))


def nnguide(h):
    guided = logsumexp(logits(FEATURES), axis=1) * (UNIT @ h) / norm(h)
    return logsumexp(logits(h)) * np.sort(guided)[-10:].mean()


def cosines(h, rows):
    return np.array([1 - cosine(h, row) for row in rows])


FORMULAS = {
    "mahalanobis++": lambda h: -distances(h / norm(h), UNIT).min(),
    "mahalanobis": lambda h: -distances(h, FEATURES).min(),
    "relative-mahalanobis": lambda h: relative(h, FEATURES),
    "relative-mahalanobis++": lambda h: relative(h / norm(h), UNIT),
    "contrast": contrast,
    "msp": lambda h: softmax(logits(h)).max(),
    "max-logit": lambda h: logits(h).max(),
    "energy": lambda h: logsumexp(logits(h)),
    "kl-matching": kl_matching,
    "gen": lambda h: -sum((p * (1 - p)) ** 0.1 for p in sorted(softmax(logits(h)))[-4:]),
    "react": lambda h: logsumexp(logits(h.clip(max=np.percentile(FEATURES, 99)))),
    "ash-s": lambda h: reshaped(h, 90, lambda top, gain: h * top * gain),
    "ash-b": lambda h: reshaped(h, 65, lambda top, gain: top * h.sum() / top.sum()),
    "scale": lambda h: reshaped(h, 85, lambda top, gain: h * gain),
    "vim": vim,
    "neco": neco,
    "fdbd": fdbd,
    "nan": lambda h: norm(h, 1) / norm(h, 0),
    "knn": lambda h: -(NearestNeighbors().fit(UNIT).kneighbors([h / norm(h)], 7)[0][0, -1] ** 2),
    "nnguide": nnguide,
    "cosine": lambda h: cosines(h, means_of(FEATURES)).max(),
    "mcm": lambda h: softmax(cosines(h, means_of(FEATURES))).max(),
    "ssc": lambda h: softmax(cosines(h, W)).max(),
}
OPTIONS = {"knn": {"k": 7}, "gen": {"top": 4}}


@pytest.fixture(scope="module")
def data():
    return training(shrinkage=SHRINKAGE)


def test_no_detector_goes_unchecked():
    assert DETECTORS.keys() - FORMULAS.keys() == {
        "margin",
        "openmax",
        "learned",
        "learned+",
        "blend",
        "counterexamples",
    }


@pytest.mark.parametrize("name", FORMULAS)
def test_matches_its_formula(name, data):
    scores = DETECTORS[name].fit(data, **OPTIONS.get(name, {})).score(QUERIES)
    np.testing.assert_allclose(scores, [FORMULAS[name](h) for h in QUERIES], rtol=1e-6)


def test_margin(data):
    np.testing.assert_allclose(DETECTORS["margin"].fit(data).score(QUERIES), margins(QUERIES))


@pytest.mark.parametrize("name", ["blend", "counterexamples"])
def test_a_guarded_score_is_the_lower_of_two_scaled_opinions(name, data):
    detector = DETECTORS[name].fit(data)
    squares = np.array([distances(h / norm(h), UNIT) for h in QUERIES])
    nearest = squares.min(axis=1)
    if name == "blend":
        signals = [-nearest, margins(QUERIES), squares.mean(axis=1) - nearest]
    else:
        offsets = normalize(QUERIES) - normalize(data.outliers.features).mean(axis=0)
        signals = [-nearest, np.vecdot(offsets @ detector.metric.precision, offsets) - nearest]
    opinions = np.column_stack(signals) @ detector.weights + detector.offsets
    np.testing.assert_allclose(detector.score(QUERIES), opinions.min(axis=1), atol=1e-6)
    assert (detector.weights >= 0).all()
    assert not detector.weights[1:, 0].any()
    assert 0.05 <= np.mean(detector.held_out_scores(data) < 0) <= 0.08


@pytest.mark.parametrize("name", ["learned", "learned+"])
def test_a_learned_gate_is_its_trained_network_and_rejects_other_classes(name, data, monkeypatch):
    trained, fit = [], MLPClassifier.fit
    monkeypatch.setattr(MLPClassifier, "fit", lambda *a, **k: trained.append(fit(*a, **k)))
    detector = DETECTORS[name].fit(data)
    inputs = softmax(logits(QUERIES), axis=1)
    if name == "learned+":
        nearest, energy = ([FORMULAS[n](h) for h in QUERIES] for n in ("mahalanobis++", "energy"))
        scores = np.log(np.abs(nearest)), list(map(contrast, QUERIES)), margins(QUERIES), energy
        inputs = np.column_stack([np.sort(inputs)[:, -3:], *scores])
    standard = (inputs - detector.perceptron.mean) / detector.perceptron.deviation
    unknown, known = trained[0].predict_log_proba(standard).T
    np.testing.assert_allclose(detector.score(QUERIES), known - unknown, atol=1e-6)
    fresh, strange = activations(50, 5)[0], activations(20, 6, range(18, 30))[0]
    assert separation(detector.score(fresh), detector.score(strange)).auroc.value > 0.75
