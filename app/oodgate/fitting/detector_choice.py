"""Which detector to fit, and how."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from oodgate.errors import DataError
from oodgate_detectors import Detector, MahalanobisPlusPlus, Training, choose_detector
from oodgate_detectors import detector_named as named
from oodgate_detectors.distance_detector import DistanceDetector, choose_shrinkages
from oodgate_detectors.methods.learned import Learned
from oodgate_detectors.methods.learned_plus import LearnedPlus
from oodgate_detectors.options import Share, check_value
from oodgate_detectors.selection import CANDIDATES


@dataclass(frozen=True)
class DetectorChoice:
    """No `kind` is `auto`, and no `shrinkage` has it chosen."""

    kind: type[Detector] | None
    options: Mapping[str, Any]
    shrinkage: float | None

    @classmethod
    def checked(
        cls, name: str | None, options: Mapping[str, Any], shrinkage: object, *, outliers: bool
    ) -> Self:
        """Refuse what is wrong before any image is read."""
        default = LearnedPlus if outliers else MahalanobisPlusPlus
        kind = None if name == "auto" else named(name.lower()) if name else default
        if kind is None and options:
            raise DataError("options belong to one detector: name it with --detector")
        if kind and issubclass(kind, Learned) and not outliers:
            raise DataError(f"{name} trains on sample unknown images: give them with --outliers")
        checked = kind.check_options(options) if kind else {}
        amount = check_value("shrinkage", shrinkage, Share | None)
        own = checked.pop("shrinkage", None)
        return cls(kind, checked, amount if own is None else own)

    @property
    def reads_head_weights(self) -> bool:
        return not (self.kind is None or issubclass(self.kind, DistanceDetector))

    def fit(self, training: Training) -> Detector:
        # The summary compares all candidates, and together they share their fits.
        choose_shrinkages(training, CANDIDATES)
        return (self.kind or choose_detector(training)).fit(training, **self.options)
