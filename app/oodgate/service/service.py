"""What the routes share: the gate being served, and the way from images to verdicts."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TypeAlias

from starlette.datastructures import State
from starlette.requests import Request

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.runtime.interface import ImageOutputs
from oodgate.runtime.pipeline import ImageProgress
from oodgate.service.admission import Admission
from oodgate.service.errors import caller_left
from oodgate.service.metrics import Metrics
from oodgate.service.rejects import Rejects
from oodgate.service.scheduler import Scheduler, Upload, Work
from oodgate.service.settings import Settings
from oodgate.service.uploads.body import Body
from oodgate.service.uploads.images import no_image

logger = logging.getLogger(__name__)

Outcome: TypeAlias = Verdict | OodgateError
# The verdict at the gate's own threshold, and the one that was asked for.
_Verdicts: TypeAlias = tuple[Verdict, Verdict]


class Service:
    def __init__(self, settings: Settings, state: State) -> None:
        self.settings = settings
        self.metrics = Metrics(settings.baseline_reject_rate)
        self.room = Admission(settings, self.metrics)
        folder = settings.rejects_dir
        self.rejects = Rejects(folder, settings.rejects_max_bytes) if folder else None
        self.draining = False
        self._scheduler = Scheduler()
        self._state = state
        state.gate = None

    @property
    def gate(self) -> Gate:
        """Read it once a request: the next read may give another."""
        gate: Gate | None = self._state.gate
        if gate is None:
            raise OodgateError("the gate is still loading: try again shortly", status=503)
        return gate

    def set_gate(self, gate: Gate) -> None:
        self.room.size_for(gate.pipeline)
        self.metrics.note_gate(gate)
        self._state.gate = gate

    def check_ready(self) -> None:
        if self.draining:
            raise OodgateError("the service is stopping: use another replica", status=503)
        if not self.gate.pipeline.working:
            raise OodgateError("the backbone is failing: restart the service", status=503)

    def body(self, request: Request) -> Body:
        return Body(request, self.room, self.settings, self.metrics)

    async def judge(
        self, request: Request, gate: Gate, images: Sequence[Upload], tpr: float | None
    ) -> list[Outcome]:
        """In order. Stops as soon as the caller leaves."""
        if not images:
            raise no_image()
        asked = None if tpr is None else gate.thresholds.at(tpr)
        outcomes: dict[int, Outcome] = {}
        queued = time.perf_counter()

        def finish(outputs: ImageOutputs) -> _Verdicts:
            own = gate.verdict(outputs, gate.thresholds.own)
            return own, own if asked is None else gate.decide_again(own, asked)

        def report(index: int, future: Future[_Verdicts], progress: ImageProgress) -> None:
            if error := future.exception():
                outcomes[index] = _detached(error)
                return
            own, outcomes[index] = future.result()
            self.metrics.note_image(own, progress, time.perf_counter() - queued)
            if self.rejects and own.decision == "reject":
                self.rejects.offer(images[index])

        await self._run(request, Work(gate.pipeline, images, finish, report))
        return [outcomes[index] for index in range(len(images))]

    async def _run(self, request: Request, work: Work[_Verdicts]) -> None:
        async def abandon_when_left() -> None:
            await request.receive()
            self._scheduler.abandon(work)

        count = len(work.waiting)
        self.room.admit(count)
        watcher = asyncio.create_task(abandon_when_left())
        try:
            self._scheduler.add(work)
            await work.done.wait()
        finally:
            watcher.cancel()
            self.room.release(count)
        if work.abandoned:
            raise caller_left()


def _detached(error: BaseException) -> OodgateError:
    """A copy without the traceback, whose frames hold the image."""
    if not isinstance(error, OodgateError) or error.status >= 500:
        logger.error("An image could not be classified", exc_info=error)
    error.__traceback__ = error.__cause__ = error.__context__ = None
    if isinstance(error, OodgateError):
        return OodgateError(str(error), status=error.status)
    return OodgateError("the backbone failed: the service's log has the cause", status=500)
