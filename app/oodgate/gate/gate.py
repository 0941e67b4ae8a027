"""A gate with its backbone running: the one path from an image to a verdict."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Self

from oodgate.errors import OodgateError
from oodgate.gate.content import GateContent, SealedGate
from oodgate.gate.file import example_gate_path, read_gate
from oodgate.gate.verdict import Verdict
from oodgate.images.decode import ImageSource
from oodgate.options import Device, Dtype
from oodgate.runtime.pipeline import Pipeline, result_or_error
from oodgate.runtime.selection import open_runtime


def open_pipeline(content: GateContent, device: Device, dtype: Dtype) -> Pipeline:
    """Start the gate's backbone, checked against its probe images."""
    runtime = open_runtime(
        content.backbone,
        content.probes,
        device=device,
        dtype=dtype,
        coarsest=content.metadata.calibration.dtype,
    )
    return Pipeline(runtime, content.metadata.preprocessing)


class Gate:
    """Classifies images given as paths, encoded bytes or Pillow images. Thread-safe."""

    def __init__(self, sealed: SealedGate, pipeline: Pipeline) -> None:
        self.info = sealed.info
        self.pipeline = pipeline
        self.scorer = sealed.scorer()
        self.thresholds = self.scorer.thresholds(None)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        device: Device = "auto",
        dtype: Dtype = "auto",
    ) -> Self:
        """Open a gate file, or the example gate, and start its backbone."""
        sealed = read_gate(example_gate_path() if path is None else Path(path))
        return cls(sealed, open_pipeline(sealed.content, device, dtype))

    def classify(self, image: ImageSource, *, tpr: float | None = None) -> Verdict:
        """`tpr` moves the threshold for this call. An unreadable image raises ImageError."""
        return self.submit(image, tpr=tpr).result()

    def classify_many(
        self, images: Iterable[ImageSource], *, tpr: float | None = None
    ) -> Iterator[Verdict | OodgateError]:
        """A verdict or an error for each image, in order, using all cores."""
        return map(result_or_error, self.pipeline.stream(images, self._finisher(tpr)))

    def submit(self, image: ImageSource, *, tpr: float | None = None) -> Future[Verdict]:
        """`classify` without waiting; `asyncio.wrap_future` makes the result awaitable."""
        return self.pipeline.submit(image, self._finisher(tpr))

    def _finisher(self, tpr: float | None) -> "partial[Verdict]":
        thresholds = self.thresholds if tpr is None else self.scorer.thresholds(tpr)
        return partial(self.scorer.verdict, thresholds=thresholds)
