"""Several serving processes on one socket."""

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
from oodgate.service.process.logs import log_as_json
from oodgate.service.settings import Settings

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
RESTART_SECONDS = 1
# Memory, which a container with a read-only root file system can still write.
SHARED_MEMORY = "/dev/shm"


def supervise(settings: Settings, listener: socket.socket) -> None:
    place = SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="oodgate-metrics-", dir=place) as folder:
        # Each worker reads this when it imports prometheus_client.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        _Supervisor(settings, listener).run()


class _Supervisor:
    """The first worker starts alone, so that a backbone is fetched and converted once.

    The others accept nothing until they are warm, so any worker's /ready speaks for all.
    """

    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._context = multiprocessing.get_context("spawn")
        self._news, self._to_supervisor = self._context.Pipe(duplex=False)
        self._workers: list[BaseProcess] = []
        self._warmed = 0
        self._stopping = False

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        try:
            self._start(first=True)
            self._keep_running()
        finally:
            # Or callers would queue on a socket that no worker accepts from any more.
            self._listener.close()
            for worker in self._workers:
                worker.terminate()
            for worker in self._workers:
                worker.join()

    def _keep_running(self) -> None:
        while not self._stopping:
            if self._news.poll(POLL_SECONDS):
                if failure := self._news.recv():
                    self._report(failure)
                else:
                    self._warmed += 1
            elif not self._stopping:
                self._bury_the_dead()
            if self._warmed and len(self._workers) < self._settings.workers and not self._stopping:
                self._start(first=False)

    def _report(self, failure: str) -> None:
        """Once all have started, the others serve on while a replacement is tried."""
        if self._warmed < self._settings.workers:
            raise OodgateError(failure)
        logger.error("A worker is being replaced: %s", failure)

    def _bury_the_dead(self) -> None:
        from prometheus_client.multiprocess import mark_process_dead

        for worker in [worker for worker in self._workers if not worker.is_alive()]:
            self._report(f"process {worker.pid} ended with status {worker.exitcode}")
            self._workers.remove(worker)
            mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]
            time.sleep(RESTART_SECONDS)

    def _start(self, *, first: bool) -> None:
        arguments = self._settings, self._listener, self._to_supervisor, first
        self._workers.append(worker := self._context.Process(target=_work, args=arguments))
        # Inherited, so that Ctrl+C during a worker's imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            worker.start()
        finally:
            signal.signal(signal.SIGINT, handler)


def _work(settings: Settings, listener: socket.socket, news: Connection, first: bool) -> None:
    """Sends None once it is warm, or why it cannot start."""
    log_as_json(settings.log_level)
    from oodgate.service.process.server import Server

    try:
        server = Server(settings, listener, on_warm=lambda: news.send(None))
        server.serve_until_stopped(answer_while_cold=first)
    except OodgateError as error:
        news.send(str(error))
        sys.exit(1)
