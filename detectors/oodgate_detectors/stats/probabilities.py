"""Logits to calibrated probabilities."""

import numpy as np

from oodgate_detectors.stats.arrays import Floats, Ints

# A temperature is a single number, so a sample of this many logits is enough to fit it.
MOST_LOGITS = 4_000_000


def energy(logits: Floats) -> Floats:
    """Each row's `logsumexp`."""
    top = logits.max(axis=1)
    return np.asarray(top + np.log(np.exp(logits - top[:, None]).sum(axis=1)))


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - energy(shifted)[:, None])


def softmax(logits: Floats) -> Floats:
    """Return the (n, K) probabilities, which sum to one in each row.

    Args:
        logits: The (n, K) logits.
    """
    return np.exp(log_softmax(logits))


def log_loss(logits: Floats, labels: Ints) -> float:
    """Return the cross-entropy against Platt's targets, which allow for one unseen mistake.

    Against hard targets, held-out rows that are all right would drive the temperature to zero.
    """
    logs = log_softmax(logits)
    doubt = 1 / (len(labels) + 2)
    return float(-(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean())


def fit_temperature(logits: Floats, labels: Ints) -> float:
    """Return the divisor of the logits that best calibrates their softmax, by log loss.

    Args:
        logits: The (n, K) logits of images that the classifier was not fitted on.
        labels: The (n,) true class of each image.
    """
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
