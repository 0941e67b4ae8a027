"""Features as a ReLU network gives them, with a trained head."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from oodgate_detectors import Head, Rows, Training


def activations(per_class, seed, classes=range(6)):
    centres = np.random.default_rng(7).normal(size=(30, 40))
    labels = np.repeat(classes, per_class)
    noise = np.random.default_rng(seed).normal(0, 1.3, (len(labels), 40))
    return np.maximum(centres[labels] + noise, 0), labels


FEATURES, LABELS = activations(80, seed=0)
_TRAINED = LogisticRegression(C=0.1).fit(*activations(80, seed=9))
W, B = _TRAINED.coef_, _TRAINED.intercept_
OUTLIERS = activations(20, 2, range(6, 18))[0]
QUERIES = activations(2, 3, range(12))[0]


def training(*, own_head=True, **options):
    head = Head(W, B) if own_head else None
    return Training(FEATURES, LABELS, head=head, outliers=Rows.of(OUTLIERS), **options)
