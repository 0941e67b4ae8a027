"""What a gate holds, and the tensor names under which it holds it."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from oodgate.backbone.spec import Backbone
from oodgate.gate.blanks import BlankRule
from oodgate.gate.metadata import GateInfo, Metadata
from oodgate.gate.scorer import Scorer
from oodgate.gate.thresholds import CalibrationSet, Thresholds
from oodgate.runtime.probes import Probes
from oodgate.tensors import Tensors, digest, with_prefix
from oodgate_detectors import DETECTORS, Head, Metric, Weibulls

# A gate is written in the oldest version that holds it. Version 2 added tuning and flat colours.
FORMAT_VERSION = 2
WEIGHTS_PREFIX, CHANGES_PREFIX = "backbone/", "tuning/"
ID_LENGTH = 8
# A detector's array that equals one of the gate's own tensors is stored once.
SHARED_ARRAYS = {
    "metric/class_means": "class_means",
    "metric/precision": "precision",
    "head/weight": "head_weight",
    "head/bias": "head_bias",
}


class Signatures(NamedTuple):
    """64 bytes for each fitted image, by which its copies are recognised, and its class."""

    bits: NDArray[np.uint8]
    classes: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class GateContent:
    metadata: Metadata
    scorer: Scorer
    weibulls: Weibulls
    calibration_set: CalibrationSet
    fitted_hashes: NDArray[np.uint64]
    probes: Probes
    weights: Tensors | None
    changes: Tensors | None
    signatures: Signatures | None
    flat_colours: NDArray[np.float32] | None

    def tensors(self) -> Tensors:
        tensors: Tensors = {
            "class_means": self.scorer.metric.class_means,
            "precision": self.scorer.metric.precision,
            "weibull_shape": self.weibulls.shape,
            "weibull_scale": self.weibulls.scale,
            "weibull_shift": self.weibulls.shift,
            "calibration_scores": self.calibration_set.scores,
            "calibration_classes": self.calibration_set.classes,
            "calibration_hashes": self.calibration_set.hashes,
            "fitted_hashes": self.fitted_hashes,
            **self.probes.tensors(),
        }
        if head := self.scorer.head:
            tensors |= {"head_weight": head.weight, "head_bias": head.bias}
        if signatures := self.signatures:
            tensors |= {"signature_bits": signatures.bits, "signature_classes": signatures.classes}
        if self.flat_colours is not None:
            tensors["flat_colours"] = self.flat_colours
        arrays, _ = self.scorer.detector.export()
        for name, array in arrays.items():
            twin = SHARED_ARRAYS.get(name, "")
            if not (twin in tensors and np.array_equal(array, tensors[twin])):
                tensors[_detector_prefix(self.metadata) + name] = array
        tensors |= {WEIGHTS_PREFIX + name: value for name, value in (self.weights or {}).items()}
        tensors |= {CHANGES_PREFIX + name: value for name, value in (self.changes or {}).items()}
        # safetensors writes an array's memory as it lies, which scrambles a transposed one.
        return {name: np.asarray(value, order="C") for name, value in tensors.items()}

    def texts(self) -> dict[str, str]:
        fields = self.metadata.model_dump(mode="json")
        return {name: json.dumps(value, sort_keys=True) for name, value in fields.items()}

    def seal(self, path: Path | None = None) -> "SealedGate":
        """Add the checksum, and the file to which the gate is about to be written."""
        return SealedGate(self, digest(self.tensors(), self.texts()), path and path.absolute())

    @classmethod
    def parse(cls, tensors: Tensors, texts: dict[str, str]) -> Self:
        """Rebuild the content. Missing or mismatched parts raise KeyError or ValueError."""
        metadata = Metadata.model_validate({name: json.loads(text) for name, text in texts.items()})
        _check_shapes(tensors, len(metadata.labels))
        return cls(
            metadata,
            _parse_scorer(tensors, metadata),
            Weibulls(tensors["weibull_shape"], tensors["weibull_scale"], tensors["weibull_shift"]),
            CalibrationSet(
                tensors["calibration_scores"],
                tensors["calibration_classes"],
                tensors["calibration_hashes"],
            ),
            tensors["fitted_hashes"],
            Probes.parse(tensors),
            with_prefix(WEIGHTS_PREFIX, tensors) or None,
            with_prefix(CHANGES_PREFIX, tensors) or None,
            Signatures(tensors["signature_bits"], tensors["signature_classes"])
            if "signature_bits" in tensors
            else None,
            tensors.get("flat_colours"),
        )

    @property
    def served_scorer(self) -> Scorer:
        """The scorer with the rule that puts blank frames below every known image."""
        if self.flat_colours is None:
            return self.scorer
        known = self.calibration_set.scores
        ceiling = np.nextafter(known.min() - np.ptp(known), -np.inf)
        return replace(self.scorer, blanks=BlankRule(self.flat_colours, float(ceiling)))

    @cached_property
    def thresholds(self) -> Thresholds:
        figures, count = self.metadata.calibration, len(self.metadata.labels)
        return Thresholds(self.calibration_set, count, figures.tpr, per_class=figures.per_class)

    @property
    def backbone(self) -> Backbone:
        return Backbone(
            self.metadata.backbone, self.metadata.preprocessing, self.weights, self.changes
        )


@dataclass(frozen=True, eq=False)
class SealedGate:
    """A gate's content with its checksum, which identifies it, and the file that it came from."""

    content: GateContent
    checksum: str
    path: Path | None = None

    @cached_property
    def info(self) -> GateInfo:
        return GateInfo(
            **dict(self.content.metadata),
            gate=self.checksum[:ID_LENGTH],
            format_version=1
            if self.content.flat_colours is None and not self.content.changes
            else 2,
            features=len(self.content.scorer.metric.precision),
        )


def _detector_prefix(metadata: Metadata) -> str:
    return f"detectors/{metadata.detector.name}/"


def _parse_scorer(tensors: Tensors, metadata: Metadata) -> Scorer:
    arrays = with_prefix(_detector_prefix(metadata), tensors)
    parts = {name.partition("/")[0] for name in arrays}
    for name, twin in SHARED_ARRAYS.items():
        if twin in tensors and name.partition("/")[0] in parts:
            arrays.setdefault(name, tensors[twin])
    detector = DETECTORS[metadata.detector.name].rebuild(arrays, metadata.detector.options)
    if detector.shape != tensors["class_means"].shape:
        raise ValueError("its detector was fitted on other features")
    head = None
    if metadata.head.kind == "discriminant":
        head = Head(tensors["head_weight"], tensors["head_bias"], unit=True)
    return Scorer(Metric(tensors["class_means"], tensors["precision"], unit=True), head, detector)


def _check_shapes(tensors: Tensors, classes: int) -> None:
    width = len(tensors["precision"])
    shapes = {
        "class_means": (classes, width),
        "precision": (width, width),
        "head_weight": (classes, width),
        **dict.fromkeys(
            ("head_bias", "weibull_shape", "weibull_scale", "weibull_shift"), (classes,)
        ),
    }
    for name in shapes.keys() & tensors.keys():
        if tensors[name].shape != shapes[name] or not np.isfinite(tensors[name]).all():
            raise ValueError(f"{name} is not a finite array of shape {shapes[name]}")
