"""Feeding the pipeline from all waiting requests in turn. For the event loop's thread only."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from oodgate.runtime.interface import ImageOutputs
from oodgate.runtime.pipeline import ImageProgress, Pipeline

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Deferred:
    """A file whose bytes take work to get, which is left to a decoder's thread."""

    read: Callable[[], bytes]
    size: int

    def __call__(self) -> bytes:
        return self.read()

    def __len__(self) -> int:
        return self.size


Upload: TypeAlias = bytes | Deferred


class Work(Generic[T]):
    """One request's images. `report` gets each index, finished future and progress."""

    def __init__(
        self,
        pipeline: Pipeline,
        images: Sequence[Upload],
        finish: Callable[[ImageOutputs], T],
        report: Callable[[int, Future[T], ImageProgress], None],
    ) -> None:
        self.pipeline = pipeline
        self.finish = finish
        self.report = report
        self.waiting = deque(enumerate(images))
        self.running: dict[int, ImageProgress] = {}
        self.done = asyncio.Event()
        self.abandoned = False


class Scheduler:
    """The pipeline holds only enough to stay busy: the rest can be overtaken or dropped."""

    def __init__(self) -> None:
        self._turns: deque[Work[Any]] = deque()
        self._running = 0

    def add(self, work: Work[Any]) -> None:
        self._turns.append(work)
        self._feed()

    def abandon(self, work: Work[Any]) -> None:
        """`work.done` follows once the pipeline has let go of its images, and their memory."""
        work.abandoned = True
        if work.waiting:
            work.waiting.clear()
            self._turns.remove(work)
        for progress in work.running.values():
            progress.wanted = False
        if not work.running:
            work.done.set()

    def _feed(self) -> None:
        while self._turns and self._running < self._turns[0].pipeline.depth:
            work = self._turns.popleft()
            index, image = work.waiting.popleft()
            if work.waiting:
                self._turns.append(work)
            self._running += 1
            progress = work.running[index] = ImageProgress()
            to_loop: Callable[..., object] = asyncio.get_running_loop().call_soon_threadsafe
            future = work.pipeline.submit(image, work.finish, progress)
            future.add_done_callback(partial(to_loop, self._collect, work, index))

    def _collect(self, work: Work[Any], index: int, future: Future[Any]) -> None:
        self._running -= 1
        progress = work.running.pop(index)
        if not (work.waiting or work.running):
            work.done.set()
        self._feed()
        if not work.abandoned:
            work.report(index, future, progress)
