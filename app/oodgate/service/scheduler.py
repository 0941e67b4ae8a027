"""Feeding the pipeline from all waiting requests in turn, on the event loop's thread only."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.runtime.pipeline import ImageProgress
from oodgate.service.uploads.encoded import Upload


class QueuedRequest:
    """One request's images. `on_result` gets each one's index, finished future and progress."""

    def __init__(
        self,
        gate: Gate,
        images: Sequence[Upload],
        on_result: Callable[[int, Future[Verdict], ImageProgress], None],
    ) -> None:
        self.pipeline, self.on_result = gate.pipeline, on_result
        self.score = partial(gate.verdict, thresholds=gate.thresholds.own)
        self.waiting = deque(enumerate(images))
        self.running: dict[int, ImageProgress] = {}
        self.done = asyncio.Event()
        self.cancelled = False


class Scheduler:
    """Gives the pipeline only enough to stay busy, so that the rest can be overtaken or dropped."""

    def __init__(self) -> None:
        self._turns: deque[QueuedRequest] = deque()
        self._running = 0

    def add(self, request: QueuedRequest) -> None:
        self._turns.append(request)
        self._feed()

    def cancel(self, request: QueuedRequest) -> None:
        """Drop a request's images. `done` is set once the pipeline has let go of their memory."""
        request.cancelled = True
        if request.waiting:
            request.waiting.clear()
            self._turns.remove(request)
        for progress in request.running.values():
            progress.wanted = False
        if not request.running:
            request.done.set()

    def _feed(self) -> None:
        while self._turns and self._running < self._turns[0].pipeline.depth:
            request = self._turns.popleft()
            index, image = request.waiting.popleft()
            if request.waiting:
                self._turns.append(request)
            self._running += 1
            progress = request.running[index] = ImageProgress()
            try:
                future = request.pipeline.submit(image, request.score, progress)
            except OodgateError as error:  # Its owner closed the gate, or the process has forked.
                future = Future()
                future.set_exception(error)
            to_loop: Callable[..., object] = asyncio.get_running_loop().call_soon_threadsafe
            future.add_done_callback(partial(to_loop, self._collect, request, index))

    def _collect(self, request: QueuedRequest, index: int, future: Future[Verdict]) -> None:
        self._running -= 1
        progress = request.running.pop(index)
        if not (request.waiting or request.running):
            request.done.set()
        self._feed()
        if not request.cancelled:
            request.on_result(index, future, progress)
