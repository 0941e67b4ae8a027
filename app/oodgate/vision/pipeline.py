"""Threads that keep a runtime busy: some decode, the others run whatever is waiting."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from oodgate.errors import BackboneError
from oodgate.vision.decode import ImageSource, Pixels, decode
from oodgate.vision.preprocessing import Preprocessing
from oodgate.vision.runtime import Outputs, Runtime

T = TypeVar("T")

# A GPU's single lane needs many decoders; a CPU's lanes need about one each.
IMAGES_PER_DECODER = 4


class _Job(NamedTuple):
    pixels: Pixels
    finish: Callable[[Outputs], Any]
    future: Future[Any]


class Pipeline:
    """Safe to call from any thread. Its own threads end when it is dropped."""

    def __init__(self, runtime: Runtime, preprocessing: Preprocessing) -> None:
        self.runtime = runtime
        self.working = True
        self._preprocessing = preprocessing
        self._process = os.getpid()
        decoders = max(2, runtime.lanes, runtime.max_batch // IMAGES_PER_DECODER)
        self._decoders = ThreadPoolExecutor(decoders, "oodgate-decode")
        self._lanes = ThreadPoolExecutor(runtime.lanes, "oodgate-model")
        self._waiting: deque[_Job] = deque()

    def submit(self, image: ImageSource, finish: Callable[[Outputs], T]) -> Future[T]:
        """`finish` gets the image's outputs as a batch of one, and gives the future's result."""
        if os.getpid() != self._process:
            raise BackboneError(
                "a gate's threads do not survive a fork: load it in a process started with spawn"
            )
        future: Future[T] = Future()
        if isinstance(image, Image.Image):
            # Now, because the caller may close the image or move to its next frame.
            self._decode(image, finish, future)
        else:
            self._decoders.submit(self._decode, image, finish, future)
        return future

    def stream(
        self, images: Iterable[ImageSource], finish: Callable[[Outputs], T]
    ) -> Iterator[Future[T]]:
        """A future for each image, in order, with a bounded number in progress."""
        ahead: deque[Future[T]] = deque()
        for image in images:
            ahead.append(self.submit(image, finish))
            if len(ahead) > 4 * self.runtime.lanes * self.runtime.max_batch:
                yield ahead.popleft()
        yield from ahead

    def _decode(
        self, image: ImageSource, finish: Callable[[Outputs], T], future: Future[T]
    ) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            self._waiting.append(_Job(decode(image, self._preprocessing), finish, future))
        except Exception as error:
            future.set_exception(error)
        else:
            self._lanes.submit(self._run_waiting)

    def _run_waiting(self) -> None:
        """Called once for each job, so none is left behind; an earlier call may have taken it."""
        jobs: list[_Job] = []
        with suppress(IndexError):
            while len(jobs) < self.runtime.max_batch:
                jobs.append(self._waiting.popleft())
        if not jobs:
            return
        try:
            features, logits = self.runtime.run(np.stack([job.pixels for job in jobs]))
        except Exception as error:
            self.working = False
            for job in jobs:
                job.future.set_exception(error)
            return
        self.working = True
        for row, job in enumerate(jobs):
            try:
                job.future.set_result(job.finish(Outputs(features[[row]], logits[[row]])))
            except Exception as error:
                job.future.set_exception(error)
