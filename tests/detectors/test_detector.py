"""What every detector promises."""

import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load, save

from oodgate_detectors import DETECTORS, DetectorError, Rows, Training, detector_named
from tests.detectors.network import FEATURES, LABELS, QUERIES, B, W, activations, training

every_detector = pytest.mark.parametrize("kind", DETECTORS.values(), ids=DETECTORS)


@pytest.fixture(scope="module", params=[True, False], ids=["own head", "fitted head"])
def data(request):
    return training(own_head=request.param, shrinkage=0.5)


@every_detector
def test_scores_alike_alone_and_rebuilt_and_keeps_its_tpr(kind, data):
    detector = kind.fit(data)
    scores = detector.score(QUERIES)
    alone = [detector.score(row[None])[0] for row in QUERIES]
    np.testing.assert_allclose(alone, scores, rtol=1e-9, atol=1e-12)
    arrays, options = detector.export()
    rebuilt = kind.rebuild(load(save(arrays)), json.loads(json.dumps(options)))
    np.testing.assert_allclose(rebuilt.score(QUERIES), scores, rtol=1e-12)
    assert kind.keeps_features == any(len(FEATURES) in array.shape for array in arrays.values())
    fresh = detector.score(activations(400, seed=1)[0])
    assert 0.91 <= np.mean(fresh >= detector.calibrate(data).threshold(0.95)) <= 0.99
    assert detector.score(QUERIES[:0]).shape == (0,)
    for row in ([0] * 40, [np.nan] * 40, [np.inf] + [1] * 39, [1] * 39):
        with pytest.raises(DetectorError):
            detector.score([row])


@every_detector
def test_validation_rows_stand_in_for_the_folds(kind):
    data = training(validation=Rows.of(*activations(70, seed=4)), shrinkage=0.5)
    detector = kind.fit(data)
    calibration = detector.calibrate(data)
    fresh = detector.score(activations(400, seed=1)[0])
    assert len(calibration.scores) == 420
    assert 0.91 <= np.mean(fresh >= calibration.threshold(0.95)) <= 0.99


@every_detector
@pytest.mark.parametrize("classes", [1, 2, 5])
def test_tiny_data_scores_or_says_why(kind, classes):
    rows = np.flatnonzero(
        (np.arange(len(LABELS)) % 80 < 2 + 18 * (LABELS == 0)) & (classes > LABELS)
    )
    data = Training(FEATURES[rows], LABELS[rows], outliers=Rows.of(QUERIES))
    try:
        detector = kind.fit(data)
    except DetectorError as error:
        assert (classes, str(error).split(":")[0]) in [
            (1, f"{kind.name} compares classes, so it needs at least two"),
            (5, "learned+ needs 5 images in most classes"),
        ]
    else:
        assert np.isfinite(np.r_[detector.score(QUERIES), detector.held_out_scores(data)]).all()


@pytest.mark.parametrize("name", ["ash-s", "ash-b", "scale", "nan"])
def test_signed_features_are_refused_with_the_reason(name):
    with pytest.raises(DetectorError, match="follow a ReLU"):
        DETECTORS[name].fit(Training(FEATURES - FEATURES.mean(), LABELS))


def test_logits_without_a_head():
    data = Training(FEATURES, LABELS, logits=FEATURES @ W.T + B)
    with pytest.raises(DetectorError, match="needs the head's weights"):
        DETECTORS["vim"].fit(data)
    detector, logits = DETECTORS["max-logit"].fit(data), QUERIES @ W.T + B
    assert np.array_equal(detector.score(QUERIES, logits), logits.max(axis=1))
    for bad in (None, logits[:, :2], logits * np.nan):
        with pytest.raises(DetectorError, match="logits"):
            detector.score(QUERIES, bad)


@pytest.mark.parametrize(
    ("name", "options", "phrase"),
    [
        ("oracle", {}, "choose from mahalanobis"),
        ("knn", {"j": 1}, "its options are k"),
        ("msp", {"k": 1}, "it has none"),
        ("knn", {"k": "1.5"}, "whole number"),
        ("knn", {"k": 10**6}, "only 480 images"),
        ("react", {"quantile": "nan"}, "from 0 to 1"),
        ("openmax", {"distance": "near"}, "euclidean or cosine or eucos"),
    ],
)
def test_bad_names_and_options(name, options, phrase):
    with pytest.raises(DetectorError, match=phrase):
        detector_named(name).fit(training(), **options)


def test_scoring_needs_numpy_alone(tmp_path):
    data = training(shrinkage=0.5)
    for name, kind in DETECTORS.items():
        np.savez(tmp_path / name, **kind.fit(data).export()[0])
    script = """
import sys
sys.modules.update(scipy=None, sklearn=None, pydantic=None, torch=None)
import numpy as np
from oodgate_detectors import DETECTORS
for name, kind in DETECTORS.items():
    print(kind.rebuild(np.load(f"{sys.argv[1]}/{name}.npz"), {}).score(np.ones((1, 40)))[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert np.isfinite(np.array(printed.split(), float)).sum() == len(DETECTORS)
