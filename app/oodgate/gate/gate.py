"""A gate with its backbone running: the one path from an image to a verdict."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from oodgate.errors import GateError, OodgateError
from oodgate.gate.content import SealedGate
from oodgate.gate.file import example_gate_path, read_gate
from oodgate.gate.thresholds import is_accepted
from oodgate.gate.verdict import Candidate, Verdict
from oodgate.images.sources import ImageSource
from oodgate.options import Device, Dtype, FilePath
from oodgate.runtime.interface import ImageOutputs
from oodgate.runtime.pipeline import Pipeline, result_or_error
from oodgate.runtime.selection import open_runtime
from oodgate_detectors import MahalanobisPlusPlus, OpenMax, softmax
from oodgate_detectors.stats.arrays import Floats

TOP_CLASSES = 5


class Gate:
    """Labels images, and rejects those that are unlike the images it was fitted on.

    Get one from `Gate.load`, or from the report of `oodgate.fit`. It is safe to use from several
    threads. `close()`, or leaving a `with` block, ends its threads and frees its model.

    Attributes:
        info: The gate's classes, backbone and calibration.
        path: The file that the gate was read from or written to, if there is one.
    """

    def __init__(
        self, sealed: SealedGate, pipeline: Pipeline, device: Device = "auto", dtype: Dtype = "auto"
    ) -> None:
        # A backbone's weights need not stay in memory if they can be read again.
        self._sealed = (
            None if sealed.path and (sealed.content.weights or sealed.content.changes) else sealed
        )
        self.info, self.path = sealed.info, sealed.path
        self.pipeline, self.device, self.dtype = pipeline, device, dtype
        self.scorer = sealed.content.served_scorer
        self.thresholds = sealed.content.thresholds
        self._weibulls = sealed.content.weibulls

    @classmethod
    def load(
        cls, path: FilePath | None = None, *, device: Device = "auto", dtype: Dtype = "auto"
    ) -> Self:
        """Open a gate file and start its backbone.

        Args:
            path: The gate file. Without one, the example gate is opened.
            device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
            dtype: The number type to compute in. `auto` takes the fastest that keeps the TPR.
        """
        return cls.start(
            read_gate(example_gate_path() if path is None else Path(path)), device, dtype
        )

    @classmethod
    def start(cls, sealed: SealedGate, device: Device, dtype: Dtype) -> Self:
        """Start the backbone of a gate that has been read, and check it on the probe images."""
        content, calibrated_in = sealed.content, sealed.info.calibration.dtype
        runtime = open_runtime(
            content.backbone, content.probes, device=device, dtype=dtype, coarsest=calibrated_in
        )
        return cls(sealed, Pipeline(runtime, sealed.info.preprocessing), device, dtype)

    def classify(self, image: ImageSource, *, tpr: float | None = None) -> Verdict:
        """Return the verdict for one image, or raise ImageError if it cannot be read.

        Args:
            image: A path, a file that is open in binary mode, a file's bytes or a Pillow image.
            tpr: The share of known images to accept in this call, if not the gate's own.
        """
        return self.submit(image, tpr=tpr).result()

    def classify_many(
        self, images: Iterable[ImageSource], *, tpr: float | None = None
    ) -> Iterator[Verdict | OodgateError]:
        """Yield a verdict for each image in order, or the error that it gave, using all cores.

        Args:
            images: Any number of images, each in a form that `classify` takes.
            tpr: The share of known images to accept in this call, if not the gate's own.
        """
        finish = partial(self.verdict, thresholds=self.thresholds.at(tpr))
        return map(result_or_error, self.pipeline.stream(images, finish))

    def submit(self, image: ImageSource, *, tpr: float | None = None) -> Future[Verdict]:
        """Start `classify` and return its future, which `asyncio.wrap_future` makes awaitable.

        Args:
            image: An image in a form that `classify` takes. A file may be closed on return.
            tpr: The share of known images to accept in this call, if not the gate's own.
        """
        return self.pipeline.submit(
            image, partial(self.verdict, thresholds=self.thresholds.at(tpr))
        )

    def close(self) -> None:
        """Finish the images in progress, end the gate's threads and free its model."""
        self.pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def verdict(self, outputs: ImageOutputs, thresholds: Floats) -> Verdict:
        """Score a batch of one image, so that not even a last bit depends on its neighbours."""
        scores, logits, distances = self.scorer.score(outputs)
        probabilities = softmax(logits / self.info.head.temperature)[0]
        ranked = np.argsort(-logits[0], kind="stable")[:TOP_CLASSES].tolist()
        top = [Candidate(label=self.info.labels[n], probability=probabilities[n]) for n in ranked]
        detector, score = self.scorer.detector, float(scores[0])
        if isinstance(detector, OpenMax):
            openmax = detector.probabilities(outputs.features, logits)[0, :-1].sum()
        else:
            openmax = probabilities @ (1 - self._weibulls.cdf(np.sqrt(distances[0])))
        return Verdict(
            label=top[0].label,
            score=score,
            **_decision(score, thresholds[ranked[0]]),
            detector=detector.name,
            p_value=self.thresholds.calibration_of(ranked[0]).p_value(score),
            confidence=top[0].probability,
            scores={
                MahalanobisPlusPlus.name: MahalanobisPlusPlus.rule(distances)[0],
                OpenMax.name: openmax,
            }
            | {detector.name: score},
            top=top,
            gate=self.info.gate,
        )

    def decide_again(self, verdict: Verdict, thresholds: Floats) -> Verdict:
        """Return the same verdict under other thresholds, without scoring the image again."""
        threshold = thresholds[self.info.labels.index(verdict.label)]
        return verdict.model_copy(update=_decision(verdict.score, threshold))


def as_sealed(gate: Gate | FilePath) -> SealedGate:
    """Return all that a loaded gate, or a gate file, holds."""
    if not isinstance(gate, Gate):
        return read_gate(Path(gate))
    sealed = gate._sealed or read_gate(Path(str(gate.path)))
    if sealed.info.gate != gate.info.gate:
        raise GateError(f"{gate.path} has changed since the gate was loaded: load it again")
    return sealed


def _decision(score: float, threshold: float) -> dict[str, Any]:
    decision = "accept" if is_accepted(score, threshold) else "reject"
    return {"decision": decision, "threshold": float(threshold)}
