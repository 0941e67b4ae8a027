"""Logits to calibrated probabilities."""

import numpy as np

from oodgate_detectors.stats.arrays import Floats, Ints

# One number needs no more.
MOST_LOGITS = 4_000_000


def energy(logits: Floats) -> Floats:
    """Each row's `logsumexp`."""
    top = logits.max(axis=1)
    return np.asarray(top + np.log(np.exp(logits - top[:, None]).sum(axis=1)))


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - energy(shifted)[:, None])


def softmax(logits: Floats) -> Floats:
    return np.exp(log_softmax(logits))


def log_loss(logits: Floats, labels: Ints) -> float:
    """Cross-entropy against Platt's targets, which allow for one mistake not yet seen.

    Against hard targets, held-out rows that are all right would drive the temperature to zero.
    """
    logs = log_softmax(logits)
    doubt = 1 / (len(labels) + 2)
    return float(-(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean())


def fit_temperature(logits: Floats, labels: Ints) -> float:
    """The divisor of held-out logits (n, K) that makes their softmax honest."""
    from scipy.optimize import minimize_scalar

    step = 1 + logits.size // MOST_LOGITS
    logits, labels = logits[::step].astype(np.float64), labels[::step]
    spread = logits.std(axis=1).mean()
    if spread == 0:
        return 1.0
    best = minimize_scalar(
        lambda power: log_loss(logits / (spread * np.exp(power)), labels),
        bounds=(-8, 4),
        method="bounded",
        options={"xatol": 1e-3},
    )
    return float(spread * np.exp(best.x))
