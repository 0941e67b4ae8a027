"""The interface of every detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.named_arrays import flatten, unflatten
from oodgate_detectors.options import check_options
from oodgate_detectors.stats.arrays import Array, Floats, blocks, feature_rows
from oodgate_detectors.stats.calibration import Calibration
from oodgate_detectors.stats.head import Head
from oodgate_detectors.stats.rows import Rows
from oodgate_detectors.training.training import HeldOutRows, Training, gather

Fit = TypeVar("Fit", bound=Callable[..., Any])

# Keeps a block's distances to a bank of features within 200 MB.
SCORED_ROWS = 512


def fitter(fit: Fit) -> Fit:
    """Wrap a detector's `fit`: check its options, and note them and the shapes on the result."""

    @wraps(fit)
    def checked(cls: type["Detector"], training: Training, **given: Any) -> "Detector":
        options = cls.check_options(given)
        shape = training.class_count, training.width
        fitted: Detector = fit(cls, training, **options)
        return replace(fitted, options={**options, **fitted.options}, shape=shape)

    return cast(Fit, checked)


@dataclass(frozen=True, eq=False)
class Detector(ABC):
    """A fitted detector. `shape` is (K, d), and every other positional field is exported.

    In the formulas `h` is the feature, `u = h / |h|`, `l = W h + b` the logits, `p` their softmax
    and `E` their logsumexp.
    """

    name: ClassVar[str]
    keeps_features: ClassVar[bool] = False
    learns_from_held_out: ClassVar[bool] = False

    options: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    shape: tuple[int, int] = field(default=(0, 0), kw_only=True)

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Self:
        """Options are keyword arguments. A detector that does not apply raises DetectorError."""

    @abstractmethod
    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        """Score one block of checked rows."""

    @classmethod
    def check_options(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return check_options(cls.name, cls.fit, given)

    def score(self, features: ArrayLike, logits: ArrayLike | None = None) -> Floats:
        """One score for each row of (n, d) features, higher for the more familiar.

        `logits` (n, K) are needed only by a detector that was fitted on logits without a head.
        """
        return self._in_blocks(self._score, features, logits)

    def held_out_scores(self, training: Training) -> Floats:
        """Score each held-out row with a fit that has not seen it."""

        def score(split: HeldOutRows) -> Floats:
            whole = split.training is training
            detector = self if whole else self.fit(split.training, **self.options)
            return detector.score_rows(split.rows)

        return gather(training.held_out, score)

    def score_rows(self, rows: Rows) -> Floats:
        return self.score(rows.features, rows.logits)

    def calibrate(self, training: Training) -> Calibration:
        """Thresholds and p-values, from the training data that this detector was fitted on."""
        return Calibration(self.held_out_scores(training))

    def export(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Named arrays for safetensors or NumPy, and options for JSON."""
        return flatten(self) | {"shape": np.array(self.shape)}, dict(self.options)

    @classmethod
    def rebuild(cls, arrays: Mapping[str, Array], options: Mapping[str, Any]) -> Self:
        try:
            detector: Self = unflatten(cls, arrays)
            classes, width = arrays["shape"].tolist()
        except KeyError as error:
            raise DetectorError(f"{cls.name} needs an array named {error}") from error
        return replace(detector, options=cls.check_options(options), shape=(classes, width))

    def _in_blocks(
        self,
        compute: Callable[[Floats, Floats | None], Floats],
        features: ArrayLike,
        logits: ArrayLike | None,
    ) -> Floats:
        rows, (classes, width) = np.asarray(features), self.shape
        if rows.ndim != 2 or rows.shape[1] != width:
            raise DetectorError(f"features must have shape (n, {width}), not {rows.shape}")
        outputs = None if logits is None else np.asarray(logits)
        if outputs is not None and not (
            outputs.shape == (len(rows), classes) and np.isfinite(outputs).all()
        ):
            raise DetectorError(f"logits must be finite and have shape ({len(rows)}, {classes})")
        return np.concatenate(
            [
                compute(
                    feature_rows(rows[block]),
                    None if outputs is None else outputs[block].astype(np.float64),
                )
                for block in blocks(len(rows), SCORED_ROWS)
            ]
        )

    @classmethod
    def _require_classes(cls, training: Training) -> None:
        if training.class_count < 2:
            raise DetectorError(f"{cls.name} compares classes, so it needs at least two")

    @classmethod
    def _linear_head(cls, training: Training) -> Head:
        cls._require_classes(training)
        if training.head is None:
            raise DetectorError(
                f"{cls.name} needs the head's weights, and these logits are not known to be one "
                "linear map of the features"
            )
        return training.head

    @classmethod
    def _require_activations(cls, training: Training) -> None:
        features = training.sample_of(SCORED_ROWS).features
        if -np.minimum(features, 0).sum() > np.maximum(features, 0).sum() / 2:
            raise DetectorError(
                f"{cls.name} needs the non-negative features that follow a ReLU, as in a ResNet, "
                "and these have both signs"
            )


@dataclass(frozen=True, eq=False)
class LogitDetector(Detector):
    """A detector that reads logits: those given, or else its head's."""

    head: Head | None

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        cls._require_classes(training)
        return cls(training.head)

    def _logits(self, features: Floats, logits: Floats | None) -> Floats:
        if logits is not None:
            return logits
        if self.head is None:
            raise DetectorError(f"{self.name} was fitted on logits without a head: pass logits")
        return self.head.logits(features)
