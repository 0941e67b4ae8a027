"""The state that one app's routes share, and the path from uploads to verdicts."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TypeAlias

from starlette.requests import Request

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.runtime.pipeline import ImageProgress
from oodgate.service.admission import Admission
from oodgate.service.errors import caller_left
from oodgate.service.metrics import Metrics
from oodgate.service.rejects import RejectStore
from oodgate.service.reloader import GateReloader
from oodgate.service.scheduler import QueuedRequest, Scheduler
from oodgate.service.settings import AppSettings
from oodgate.service.uploads.encoded import Upload

logger = logging.getLogger(__name__)

ImageResult: TypeAlias = Verdict | OodgateError

STOP_SECONDS = 1
LAST_FLUSH_SECONDS = 30


class Service:
    """Serves the `loaded` gate, or else the file in the settings, between `start` and `stop`."""

    def __init__(self, settings: AppSettings, loaded: Gate | None = None) -> None:
        self.settings = settings
        self.metrics = Metrics(settings.baseline_reject_rate)
        self.admission = Admission(settings, self.metrics)
        folder = settings.rejects_dir
        self._rejects = RejectStore(folder, settings.rejects_max_bytes) if folder else None
        self.reloader = GateReloader(settings, loaded, self.metrics, self.admission)
        self._scheduler = Scheduler()
        self.draining = self._started = False

    def start(self) -> None:
        """Load and warm the gate and start the background threads, unless that has been done."""
        if not self._started:
            self.reloader.start()
            if self._rejects:
                self._rejects.thread.start()
            self._started = True

    def stop(self, timeout: float | None = STOP_SECONDS) -> bool:
        """Write the last rejects and end all threads. Return False if a reload is still running."""
        self._started = False
        if self._rejects:
            self._rejects.thread.stop(LAST_FLUSH_SECONDS)
        return self.reloader.thread.stop(timeout)

    def check_ready(self) -> None:
        if self.draining:
            raise OodgateError("the service is stopping: use another replica", status=503)
        if not self.reloader.gate.pipeline.working:
            raise OodgateError("the backbone is failing: restart the service", status=503)

    async def classify(
        self, request: Request, gate: Gate, images: Sequence[Upload], tpr: float | None
    ) -> list[ImageResult]:
        """Return a verdict or an error for each image in order, or stop if the caller leaves."""
        thresholds = gate.thresholds.at(tpr)
        results: dict[int, ImageResult] = {}
        queued_at = time.perf_counter()

        def on_result(index: int, future: Future[Verdict], progress: ImageProgress) -> None:
            if error := future.exception():
                results[index] = _error_for_caller(error)
                return
            # Metrics and rejects follow the gate's own threshold, whatever the caller asked for.
            verdict = future.result()
            results[index] = verdict if tpr is None else gate.decide_again(verdict, thresholds)
            self.metrics.record_image(verdict, progress, time.perf_counter() - queued_at)
            if self._rejects and not verdict.accepted:
                self._rejects.add(images[index])

        async def cancel_on_disconnect() -> None:
            await request.receive()
            self._scheduler.cancel(queued)

        queued = QueuedRequest(gate, images, on_result)
        self.admission.admit(len(images))
        watcher = asyncio.create_task(cancel_on_disconnect())
        try:
            self._scheduler.add(queued)
            await queued.done.wait()
        except asyncio.CancelledError:  # A host's timeout does this.
            self._scheduler.cancel(queued)
            raise
        finally:
            watcher.cancel()
            self.admission.release(len(images))
        if queued.cancelled:
            raise caller_left()
        return [results[index] for index in range(len(images))]


def get_service(request: Request) -> Service:
    """Return the service of the app that a request has reached.

    Routes must not capture it in a closure: FastAPI caches them, which would keep it alive.
    """
    service: Service = request.app.state.service
    return service


def _error_for_caller(error: BaseException) -> OodgateError:
    """Return a new error without the traceback, whose frames hold the image."""
    status, message = error.status if isinstance(error, OodgateError) else 500, str(error)
    if status >= 500:
        # The cause and its advice are for the operator, who alone can act on them.
        logger.error("An image could not be classified: %s", message, exc_info=error)
        message = "the image could not be classified: the service's log has the cause"
    error.__traceback__ = error.__cause__ = error.__context__ = None
    return OodgateError(message, status=status)
