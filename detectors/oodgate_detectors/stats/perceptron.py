"""A small binary classifier: trained by scikit-learn, run on NumPy alone."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from oodgate_detectors.stats.arrays import Floats, dot_rows, one_thread

HIDDEN_WIDTHS = (32, 16)
WEIGHT_DECAY = 0.005
MOST_STEPS = 150
MOST_ROWS_PER_SIDE = 5000


@dataclass(frozen=True, eq=False)
class Layer:
    weight: Floats
    bias: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return dot_rows(inputs, self.weight) + self.bias


@dataclass(frozen=True, eq=False)
class Perceptron:
    """Two ReLU layers on standardised inputs. The output is the log odds of a known image."""

    mean: Floats
    deviation: Floats
    first: Layer
    second: Layer
    last: Layer

    @classmethod
    def fit(cls, known: Floats, unknown: Floats) -> Self:
        """Train on known and unknown inputs. Both sides weigh the same, whatever their sizes."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        sides = [rows[:: 1 + len(rows) // MOST_ROWS_PER_SIDE] for rows in (unknown, known)]
        inputs, sizes = np.concatenate(sides), np.array([len(rows) for rows in sides])
        mean, deviation = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 1e-6)
        # scikit-learn divides its penalty by the sum of the weights, which here is one.
        model = MLPClassifier(
            HIDDEN_WIDTHS, solver="lbfgs", alpha=WEIGHT_DECAY, max_iter=MOST_STEPS, random_state=0
        )
        quiet = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        with quiet, one_thread():
            targets, weights = np.repeat([0, 1], sizes), np.repeat(0.5 / sizes, sizes)
            model.fit((inputs - mean) / deviation, targets, sample_weight=weights)
        layers = zip(model.coefs_, model.intercepts_, strict=True)
        return cls(mean, deviation, *(Layer(np.ascontiguousarray(w.T), b) for w, b in layers))

    def __call__(self, inputs: Floats) -> Floats:
        hidden = np.maximum(self.first((inputs - self.mean) / self.deviation), 0)
        return self.last(np.maximum(self.second(hidden), 0))[:, 0]
