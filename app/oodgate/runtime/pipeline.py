"""Threads that keep a runtime busy: some decode, the others run whatever is waiting."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from PIL import Image

from oodgate.errors import BackboneError, ImageError, OodgateError
from oodgate.images.decode import ImageSource, Pixels, decode
from oodgate.images.preprocessing import Preprocessing
from oodgate.images.sources import BinaryFile, read_source
from oodgate.images.tone import tone
from oodgate.runtime.cores import thread_count
from oodgate.runtime.interface import ImageOutputs, Runtime

T = TypeVar("T")

# A GPU's single lane needs many decoders; a CPU's lanes need about one each.
IMAGES_PER_DECODER = 4


@dataclass(slots=True)
class ImageProgress:
    """The seconds that one image spent in each stage, to be read once its future is done."""

    wanted: bool = True  # Set it to False, and the future is cancelled before its next stage.
    decode: float = 0
    model: float = 0
    score: float = 0
    batch: int = 0  # The batch's size, on its first image only.


class _Job(NamedTuple):
    finish: Callable[[ImageOutputs], Any]
    future: Future[Any]
    progress: ImageProgress

    def is_dropped(self) -> bool:
        """Say whether the job is cancelled, and if so wake whoever waits for its future."""
        if not self.progress.wanted:
            self.future.cancel()
        return self.future.cancelled() and not self.future.set_running_or_notify_cancel()

    def start(self) -> bool:
        return not self.is_dropped() and self.future.set_running_or_notify_cancel()

    def fail(self, error: Exception) -> None:
        if self.start():
            self.future.set_exception(error)


class Pipeline:
    """Decodes images and runs a backbone on them. It is safe to call from any thread.

    A lane is a thread that runs the model. All threads end when the pipeline is closed or dropped.
    """

    def __init__(self, runtime: Runtime, preprocessing: Preprocessing) -> None:
        self.runtime = runtime
        self.working = True
        self._closed = False
        # This many images in progress keep every thread busy.
        self.depth = 4 * runtime.lanes * runtime.max_batch
        self.preprocessing = preprocessing
        self._process = os.getpid()
        for_batches = min(runtime.max_batch // IMAGES_PER_DECODER, thread_count())
        self._decoders = ThreadPoolExecutor(max(2, runtime.lanes, for_batches), "oodgate-decode")
        self._lanes = ThreadPoolExecutor(runtime.lanes, "oodgate-model")
        self._waiting: deque[tuple[_Job, Pixels]] = deque()

    def submit(
        self,
        image: ImageSource | Callable[[], bytes | Pixels],
        finish: Callable[[ImageOutputs], T],
        progress: ImageProgress | None = None,
    ) -> Future[T]:
        """Queue an image. `finish` turns its outputs, a batch of one, into the future's result.

        A callable is run on a decoder's thread, and gives a file's bytes or finished pixels.
        """
        if os.getpid() != self._process:
            raise BackboneError(
                "a gate's threads do not survive a fork: load it in a process started with spawn"
            )
        job = _Job(finish, Future(), progress or ImageProgress())
        if self._closed:
            raise _closed_error()
        try:
            # These are read now, because the caller may close them or move to the next frame.
            if isinstance(image, Image.Image):
                self._decode(image, job)
            else:
                content = read_source(image) if isinstance(image, BinaryFile) else image
                self._decoders.submit(self._decode, content, job)
        except ImageError as error:
            job.fail(error)
        except RuntimeError:  # Another thread has just closed the pipeline.
            job.fail(_closed_error())
        return job.future

    def close(self) -> None:
        """Finish the images in progress, end the threads and let go of the model."""
        if not self._closed:
            self._closed = True
            self._decoders.shutdown()
            self._lanes.shutdown()
            self.working = False
            del self.runtime

    def stream(
        self,
        images: Iterable[ImageSource | Callable[[], Pixels]],
        finish: Callable[[ImageOutputs], T],
    ) -> Iterator[Future[T]]:
        """Yield a future for each image in order, keeping a bounded number in progress."""
        ahead: deque[Future[T]] = deque()
        for image in images:
            ahead.append(self.submit(image, finish))
            if len(ahead) > self.depth:
                yield ahead.popleft()
        yield from ahead

    def borrow_lane(self, work: Callable[[Runtime], T]) -> T:
        """Use the runtime between batches: it allows no more callers than it has lanes."""
        return self._lanes.submit(work, self.runtime).result()

    def _decode(self, image: ImageSource | Callable[[], bytes | Pixels], job: _Job) -> None:
        if job.is_dropped():
            return
        started = time.perf_counter()
        try:
            given = image() if callable(image) else image
            decoded = callable(image) and isinstance(given, np.ndarray)
            pixels = (
                cast(Pixels, given) if decoded else decode(cast(Any, given), self.preprocessing)
            )
        except Exception as error:
            job.fail(error)
        else:
            job.progress.decode = time.perf_counter() - started
            self._waiting.append((job, pixels))
            self._lanes.submit(self._run_waiting)

    def _run_waiting(self) -> None:
        """Run a batch of waiting images. Each image calls this once, so none is left behind."""
        jobs: list[_Job] = []
        batch: list[Pixels] = []
        with suppress(IndexError):
            while len(jobs) < self.runtime.max_batch:
                job, pixels = self._waiting.popleft()
                if job.start():
                    jobs.append(job)
                    batch.append(pixels)
        if not jobs:
            return
        started = time.perf_counter()
        try:
            features, logits = self.runtime.run(np.stack(batch))
        except Exception as error:
            self.working = False
            for job in jobs:
                job.future.set_exception(error)
            return
        seconds = time.perf_counter() - started
        self.working = bool(np.isfinite(features).any())
        jobs[0].progress.batch = len(jobs)
        for row, job in enumerate(jobs):
            started = time.perf_counter()
            try:
                result = job.finish(ImageOutputs(features[[row]], logits[[row]], tone(batch[row])))
            except Exception as error:
                job.future.set_exception(error)
            else:
                job.progress.model, job.progress.score = seconds, time.perf_counter() - started
                job.future.set_result(result)


def _closed_error() -> OodgateError:
    return OodgateError("the gate is closed: load it again", status=503)


def result_or_error(future: Future[T]) -> T | OodgateError:
    """Wait for an image, and return its error instead of raising it."""
    try:
        return future.result()
    except OodgateError as error:
        return error
