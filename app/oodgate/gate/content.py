"""What a gate holds, and the tensor names under which it holds it."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodgate.gate.metadata import GateInfo, Metadata
from oodgate.gate.scorer import Scorer
from oodgate.tensors import Tensors, digest
from oodgate.vision.backbone import Backbone
from oodgate.vision.probes import Probes
from oodgate_detectors import Calibration, LinearDiscriminant, MahalanobisPlusPlus, OpenMax
from oodgate_detectors.arrays import Floats, Ints

FORMAT_VERSION = 1
WEIGHTS_PREFIX = "backbone/"
ID_LENGTH = 8


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """The score, predicted class and content hash of each image behind the threshold."""

    scores: Floats
    classes: Ints
    hashes: NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class GateContent:
    metadata: Metadata
    detector: MahalanobisPlusPlus
    openmax: OpenMax
    head: LinearDiscriminant | None
    calibration: CalibrationSet
    fitted_hashes: NDArray[np.uint64]
    probes: Probes
    weights: Tensors | None

    def tensors(self) -> Tensors:
        tensors: Tensors = {
            "class_means": self.detector.class_means,
            "precision": self.detector.precision,
            "weibull_shape": self.openmax.shape,
            "weibull_scale": self.openmax.scale,
            "weibull_shift": self.openmax.shift,
            "calibration_scores": self.calibration.scores,
            "calibration_classes": self.calibration.classes,
            "calibration_hashes": self.calibration.hashes,
            "fitted_hashes": self.fitted_hashes,
            "probe_features": self.probes.features,
        }
        if self.head:
            tensors |= {"head_weight": self.head.weight, "head_bias": self.head.bias}
        for index, image in enumerate(self.probes.images):
            tensors[f"probe_images/{index}"] = np.frombuffer(image, np.uint8)
        tensors |= {WEIGHTS_PREFIX + name: value for name, value in (self.weights or {}).items()}
        # safetensors writes an array's memory as it lies, which scrambles a transposed one.
        return {name: np.asarray(value, order="C") for name, value in tensors.items()}

    def texts(self) -> dict[str, str]:
        fields = self.metadata.model_dump(mode="json")
        return {name: json.dumps(value, sort_keys=True) for name, value in fields.items()}

    def seal(self) -> "SealedGate":
        return SealedGate(self, digest(self.tensors(), self.texts()))

    @classmethod
    def parse(cls, tensors: Tensors, texts: dict[str, str]) -> Self:
        """Raises KeyError or ValueError where parts are missing or do not belong together."""
        metadata = Metadata.model_validate({name: json.loads(text) for name, text in texts.items()})
        _check_shapes(tensors, len(metadata.labels))
        has_head = metadata.head.kind == "discriminant"
        probe_features = tensors["probe_features"]
        images = [tensors[f"probe_images/{n}"].tobytes() for n in range(len(probe_features))]
        weights = {
            name.removeprefix(WEIGHTS_PREFIX): value
            for name, value in tensors.items()
            if name.startswith(WEIGHTS_PREFIX)
        }
        return cls(
            metadata,
            MahalanobisPlusPlus(tensors["class_means"], tensors["precision"]),
            OpenMax(
                tensors["weibull_shape"],
                tensors["weibull_scale"],
                tensors["weibull_shift"],
                metadata.detector.openmax_alpha,
            ),
            LinearDiscriminant(tensors["head_weight"], tensors["head_bias"]) if has_head else None,
            CalibrationSet(
                tensors["calibration_scores"],
                tensors["calibration_classes"],
                tensors["calibration_hashes"],
            ),
            tensors["fitted_hashes"],
            Probes(images, probe_features),
            weights or None,
        )

    @property
    def backbone(self) -> Backbone:
        return Backbone(self.metadata.backbone, self.metadata.preprocessing, self.weights)


@dataclass(frozen=True, eq=False)
class SealedGate:
    """Content with the checksum that it was written under, which is its identity."""

    content: GateContent
    checksum: str

    @cached_property
    def info(self) -> GateInfo:
        return GateInfo(
            **dict(self.content.metadata),
            gate=self.checksum[:ID_LENGTH],
            format_version=FORMAT_VERSION,
            features=len(self.content.detector.precision),
        )

    def scorer(self) -> Scorer:
        content = self.content
        calibration = Calibration(content.calibration.scores)
        return Scorer(
            self.info.gate,
            content.metadata,
            content.detector,
            content.openmax,
            content.head,
            calibration,
        )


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
