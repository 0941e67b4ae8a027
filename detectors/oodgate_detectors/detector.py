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

# Scoring this many rows at a time keeps their distances to stored features within 200 MB.
SCORED_ROWS = 512


def fitter(fit: Fit) -> Fit:
    """Decorate a detector's `fit`, so that its options are checked and recorded on the result.

    Args:
        fit: The function to wrap, below `@classmethod`. Its keyword-only parameters are the
            detector's options, and their annotations give the allowed values.
    """

    @wraps(fit)
    def checked(cls: type["Detector"], training: Training, **given: Any) -> "Detector":
        options = cls.check_options(given)
        shape = training.class_count, training.width
        fitted: Detector = fit(cls, training, **options)
        return replace(fitted, options={**options, **fitted.options}, shape=shape)

    return cast(Fit, checked)


@dataclass(frozen=True, eq=False)
class Detector(ABC):
    """A fitted detector, which gives higher scores to more familiar images.

    A subclass is a frozen dataclass. Its positional fields are exported as arrays under their own
    names, so renaming a field changes the gate file. Throughout, n is the number of rows, d the
    width of a feature and K the number of classes.

    Attributes:
        name: The detector's key in `DETECTORS`.
        keeps_features: Whether the exported arrays hold features of single images.
        learns_from_held_out: Whether `fit` also learns from the held-out rows.
        options: The value of each option of `fit`.
        shape: (K, d) of the training data.
    """

    name: ClassVar[str]
    keeps_features: ClassVar[bool] = False
    learns_from_held_out: ClassVar[bool] = False
    learns_from_outliers: ClassVar[bool] = False

    options: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    shape: tuple[int, int] = field(default=(0, 0), kw_only=True)

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Self:
        """Fit the detector. A subclass takes its options as keyword arguments.

        Args:
            training: The known images' features and labels.

        Raises:
            DetectorError: An option is wrong, or the detector does not apply to this data.
        """

    @abstractmethod
    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        """Score one block of checked rows."""

    @classmethod
    def check_options(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return every option with its checked value, or with its default if it is not given.

        Args:
            given: Options by name. Numbers may be given as text, and None as "auto".
        """
        return check_options(cls.name, cls.fit, given)

    def score(self, features: ArrayLike, logits: ArrayLike | None = None) -> Floats:
        """Return one score for each row. A higher score means a more familiar image.

        Args:
            features: The (n, d) features to score.
            logits: The (n, K) logits. They are needed only if the detector was fitted on logits
                without a head.
        """
        return self._in_blocks(self._score, features, logits)

    def held_out_scores(self, training: Training) -> Floats:
        """Score each held-out row with a fit that has not seen it, keeping the rows' order.

        The held-out rows are the validation rows if there are any, and otherwise the training rows,
        of which large data gives only a sample.

        Args:
            training: The data that this detector was fitted on.
        """

        def score(split: HeldOutRows) -> Floats:
            whole = split.training is training
            detector = self if whole else self.fit(split.training, **self.options)
            return detector.score_rows(split.rows)

        return gather(training.held_out, score)

    def score_rows(self, rows: Rows) -> Floats:
        """Return one score for each row, as `score` does.

        Args:
            rows: The features to score, with their logits if the network gave any.
        """
        return self.score(rows.features, rows.logits)

    def calibrate(self, training: Training) -> Calibration:
        """Return the calibration that turns this detector's scores into thresholds and p-values.

        Args:
            training: The data that this detector was fitted on.
        """
        return Calibration(self.held_out_scores(training))

    def export(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return named arrays, for safetensors or NumPy, and the options, for JSON."""
        return flatten(self) | {"shape": np.array(self.shape)}, dict(self.options)

    @classmethod
    def rebuild(cls, arrays: Mapping[str, Array], options: Mapping[str, Any]) -> Self:
        """Restore a detector from what `export` returned.

        Args:
            arrays: The exported arrays, by name.
            options: The exported options.
        """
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
        """Check the shapes, and apply `compute` to a block of rows at a time to bound memory."""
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
        """Refuse features whose negative entries weigh over half as much as the positive ones."""
        features = training.sample_of(SCORED_ROWS).features
        if -np.minimum(features, 0).sum() > np.maximum(features, 0).sum() / 2:
            raise DetectorError(
                f"{cls.name} needs the non-negative features that follow a ReLU, as in a ResNet, "
                "and these have both signs"
            )


@dataclass(frozen=True, eq=False)
class LogitDetector(Detector):
    """A detector that reads logits. If the caller passes none, its head computes them.

    Attributes:
        head: The linear head, or None if the detector was fitted on logits without their weights.
    """

    head: Head | None

    @classmethod
    @fitter
    def fit(cls, training: Training) -> Self:
        """Keep the training data's head. There are no options.

        Args:
            training: The known images' features and labels.
        """
        cls._require_classes(training)
        return cls(training.head)

    def _logits(self, features: Floats, logits: Floats | None) -> Floats:
        if logits is not None:
            return logits
        if self.head is None:
            raise DetectorError(f"{self.name} was fitted on logits without a head: pass logits")
        return self.head.logits(features)
