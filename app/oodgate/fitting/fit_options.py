"""What a user asked of a fit, checked before any image is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

from oodgate.errors import DataError, OodgateError
from oodgate.gate.file import check_writable
from oodgate.options import Crop, Device, Dtype, argument
from oodgate_detectors import Detector, MahalanobisPlusPlus, Training, choose_detector
from oodgate_detectors import detector_named as named
from oodgate_detectors.distance_detector import DistanceDetector
from oodgate_detectors.methods.blend import Counterexamples, GuardedDetector
from oodgate_detectors.options import Share, check_value


@dataclass(frozen=True)
class DetectorChoice:
    """The detector that was asked for. `kind` is None for `auto`, and `shrinkage` if not given."""

    kind: type[Detector] | None
    options: Mapping[str, Any]
    shrinkage: float | None

    @classmethod
    def checked(
        cls, name: str | None, options: Mapping[str, Any], shrinkage: object, *, outliers: bool
    ) -> Self:
        """Refuse what is wrong before any image is read."""
        default = Counterexamples if outliers else MahalanobisPlusPlus
        kind = None if name == "auto" else named(name.lower()) if name else default
        if kind is None and options:
            raise DataError(f"options belong to one detector: name it with {argument('detector')}")
        if kind and kind.learns_from_outliers and not outliers:
            raise DataError(
                f"{name} trains on sample unknown images: give them with {argument('outliers')}"
            )
        checked = kind.check_options(options) if kind else {}
        amount = check_value("shrinkage", shrinkage, Share | None)
        own = checked.pop("shrinkage", None)
        return cls(kind, checked, amount if own is None else own)

    @property
    def reads_head_weights(self) -> bool:
        return not (self.kind is None or issubclass(self.kind, DistanceDetector | GuardedDetector))

    def fit(self, training: Training) -> Detector:
        return (self.kind or choose_detector(training)).fit(training, **self.options)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The arguments of `oodgate.fit`, which documents them, apart from the datasets."""

    output: Path | None
    tpr: float
    per_class: bool
    backbone: str
    checkpoint: Path | None
    labels: Path | None
    unseen: bool
    embed_backbone: bool
    detector: DetectorChoice
    image_size: int | None
    crop: Crop | None
    tune: bool | None
    fast: bool
    device: Device
    dtype: Dtype
    ray: str | None
    progress: bool

    def __post_init__(self) -> None:
        if self.crop not in (None, *get_args(Crop)):
            raise OodgateError(f"{argument('crop')} must be center, squash or border")
        if not 16 <= (self.image_size or 16) <= 4096:
            raise OodgateError(f"{argument('image_size')} must be from 16 to 4096")
        if self.output:
            check_writable(self.output)
