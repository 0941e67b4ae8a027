import numpy as np
import pytest

from oodgate_detectors import fit_temperature, softmax


def test_recovers_a_known_temperature():
    random = np.random.default_rng(0)
    honest = random.normal(0, 2, (5000, 6))
    labels = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    assert fit_temperature(40 * honest, labels) == pytest.approx(40, rel=0.05)


def test_a_few_right_answers_do_not_give_certainty():
    labels = np.arange(20) % 2
    logits = 100 * np.eye(2)[labels]
    assert 0.9 < softmax(logits / fit_temperature(logits, labels)).max() < 0.99
