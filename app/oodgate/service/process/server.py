"""One serving process: uvicorn's server and connection, extended for `oodgate serve`."""

import asyncio
import gc
import json
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from oodgate.service.api.app import build_app
from oodgate.service.service import STOP_SECONDS, Service
from oodgate.service.settings import Settings

logger = logging.getLogger(__name__)

MOST_HEAD_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    """Adds limits on stalled callers and on the size of headers, and errors in our form."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._idle_since = time.monotonic()
        self._head_bytes: int | None = None

    def close_if_stalled(self, seconds: float) -> None:
        """Drop a caller who sends half a request or reads no answer, which uvicorn misses."""
        waiting = self.cycle is None or self.cycle.response_complete or self.flow.write_paused
        if not waiting:
            self._idle_since = time.monotonic()
        elif time.monotonic() > self._idle_since + seconds:
            self.transport.abort()

    def data_received(self, data: bytes | memoryview) -> None:
        continued = self._head_bytes is not None
        super().data_received(data)
        if continued and self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MOST_HEAD_BYTES:
                self._refuse(431, "the headers are too large: send the image in the body")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        self._idle_since = time.monotonic()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "this is not a valid HTTP/1.1 request: check for https:// in the address")

    def _refuse(self, status: int, message: str) -> None:
        body = json.dumps({"error": message}).encode()
        self.transport.write(
            b"HTTP/1.1 %d \r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
            b"connection: close\r\n\r\n%s" % (status, len(body), body)
        )
        self.transport.close()


class Server(uvicorn.Server):
    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        on_warm: Callable[[], None] = lambda: None,
    ) -> None:
        self._settings, self._service = settings, Service(settings)
        super().__init__(
            uvicorn.Config(
                build_app(self._service),
                http=Connection,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                workers=settings.workers,
                forwarded_allow_ips=settings.forwarded_allow_ips,
                timeout_keep_alive=settings.keep_alive_seconds,
                timeout_lame_duck=settings.drain_seconds,
            )
        )
        self._listener, self._on_warm = listener, on_warm
        self._failure: BaseException | None = None
        host, port = listener.getsockname()[:2]
        self._address = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def serve_until_stopped(self, *, answer_while_cold: bool = True) -> None:
        """Serve until a signal comes. With `answer_while_cold`, probes are answered at once."""
        starter = threading.Thread(target=self._start_service, name="oodgate-start", daemon=True)
        if answer_while_cold:
            logger.info("Listening on %s", self._address)
        starter.start()
        if not answer_while_cold:
            starter.join()
        if not self._failure:
            self.run([self._listener])
        starter.join(STOP_SECONDS)
        stopped = not starter.is_alive() and self._service.stop()
        if self._failure:
            raise self._failure
        logger.info("Stopped")
        if not stopped:
            # A thread is loading a backbone, in native code that an orderly exit would crash.
            os._exit(0)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Start the drain. uvicorn would raise the signal again, and so not exit with 0."""
        if sig == signal.SIGINT:
            # Whoever presses Ctrl+C has no gateway to wait for.
            self.config.timeout_lame_duck = 0
            self.force_exit = self.should_exit
        self._service.draining = self.should_exit = True

    async def on_tick(self, counter: int) -> bool:
        if (parent := multiprocessing.parent_process()) and not parent.is_alive():
            self.should_exit = True
        return await super().on_tick(counter)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._close_stalled()

    def _close_stalled(self) -> None:
        settings = self._settings
        seconds = settings.upload_seconds + (0 if self.should_exit else settings.keep_alive_seconds)
        for connection in list(self.server_state.connections):
            if isinstance(connection, Connection):
                connection.close_if_stalled(seconds)
        asyncio.get_running_loop().call_later(1, self._close_stalled)

    def _warm_up(self) -> None:
        self._service.start()
        # Otherwise each full collection walks every imported object, and holds up all requests.
        gc.collect()
        gc.freeze()
        gate = self._service.reloader.gate
        runtime = gate.pipeline.runtime
        logger.info(
            "Serving gate %s with %s in %s at %s",
            *(gate.info.gate, runtime.name, runtime.dtype, self._address),
            extra={"fields": {"gate": gate.info.gate, "lanes": runtime.lanes}},
        )
        self._on_warm()

    def _start_service(self) -> None:
        try:
            self._warm_up()
        except BaseException as error:
            self._failure = error
            self.config.timeout_lame_duck = 0
            self.should_exit = True
