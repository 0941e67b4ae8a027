"""Running several worker processes on one socket, and replacing those that die."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from oodgate.errors import OodgateError
from oodgate.images.limits import lift_pillow_limit
from oodgate.options import name_flags_in_messages
from oodgate.service.process.logs import log_as_json
from oodgate.service.settings import Settings

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
RESTART_SECONDS = 1
# A container with a read-only root file system can still write here.
SHARED_MEMORY = "/dev/shm"


def supervise(settings: Settings, listener: socket.socket) -> None:
    parent = SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="oodgate-metrics-", dir=parent) as folder:
        # Each worker reads this when it imports prometheus_client.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        _Supervisor(settings, listener).run()


class _Supervisor:
    """Starts the first worker alone, so that a backbone is fetched and converted once.

    The others accept no connection until they are warm, so any worker's /ready holds for all.
    """

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._context = multiprocessing.get_context("spawn")
        self._reports, self._to_supervisor = self._context.Pipe(duplex=False)
        self._workers: list[BaseProcess] = []
        self._warmed = 0
        self._stopping = False

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        try:
            self._start(first=True)
            self._monitor()
        finally:
            # Otherwise callers would queue on a socket that no worker accepts from any more.
            self._listener.close()
            for worker in self._workers:
                worker.terminate()
            for worker in self._workers:
                worker.join()

    def _monitor(self) -> None:
        while not self._stopping:
            if self._reports.poll(POLL_SECONDS):
                if failure := self._reports.recv():
                    self._handle_failure(failure)
                else:
                    self._warmed += 1
            elif not self._stopping:
                self._remove_dead_workers()
            if self._warmed and len(self._workers) < self._settings.workers and not self._stopping:
                self._start(first=False)

    def _handle_failure(self, failure: str) -> None:
        """End the service if a worker fails during the start. Later failures are only logged."""
        if self._warmed < self._settings.workers:
            raise OodgateError(failure)
        logger.error("A worker is being replaced: %s", failure)

    def _remove_dead_workers(self) -> None:
        from prometheus_client.multiprocess import mark_process_dead

        for worker in [worker for worker in self._workers if not worker.is_alive()]:
            self._handle_failure(f"process {worker.pid} ended with status {worker.exitcode}")
            self._workers.remove(worker)
            mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]
            time.sleep(RESTART_SECONDS)

    def _start(self, *, first: bool) -> None:
        arguments = self._settings, self._listener, self._to_supervisor, first
        self._workers.append(worker := self._context.Process(target=_run_worker, args=arguments))
        # The worker inherits this, so that Ctrl+C during its imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            worker.start()
        finally:
            signal.signal(signal.SIGINT, handler)


def _run_worker(
    settings: Settings, listener: socket.socket, reports: Connection, first: bool
) -> None:
    """Run one worker. It reports None once it is warm, or the reason why it cannot start."""
    name_flags_in_messages()
    lift_pillow_limit()
    log_as_json(settings.log_level)
    from oodgate.service.process.server import Server

    try:
        server = Server(settings, listener, on_warm=lambda: reports.send(None))
        server.serve_until_stopped(answer_while_cold=first)
    except OodgateError as error:
        reports.send(str(error))
        sys.exit(1)
