"""One serving process, from its start to its last answer."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from types import FrameType

import uvicorn

from oodgate.service.api.app import create_app
from oodgate.service.process.connection import Connection
from oodgate.service.reloader import GateReloader
from oodgate.service.service import Service
from oodgate.service.settings import Settings

logger = logging.getLogger(__name__)

KEEPER_STOP_SECONDS = 1


class Server(uvicorn.Server):
    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        on_warm: Callable[[], None] = lambda: None,
    ) -> None:
        app = create_app(None, settings)
        super().__init__(
            uvicorn.Config(
                app,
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
        self._service: Service = app.state.service
        self._keeper = GateReloader(self._service)
        self._listener = listener
        self._on_warm = on_warm
        self._failure: BaseException | None = None
        self._stopped = threading.Event()
        host, port = listener.getsockname()[:2]
        self._address = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def serve_until_stopped(self, *, answer_while_cold: bool = True) -> None:
        if answer_while_cold:
            logger.info("Listening on %s", self._address)
        else:
            self._warm_up()
        keeping = threading.Thread(
            target=self._keep, args=(answer_while_cold,), name="oodgate-keeper", daemon=True
        )
        keeping.start()
        self.run([self._listener])
        self._stopped.set()
        if self._service.rejects:
            self._service.rejects.flush()
        if self._failure:
            raise self._failure
        logger.info("Stopped")
        keeping.join(KEEPER_STOP_SECONDS)
        if keeping.is_alive():
            # It is loading a backbone, in native code that an orderly exit would crash.
            os._exit(0)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, does not raise the signal again: a finished drain exits with 0."""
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
        settings = self._service.settings
        seconds = settings.upload_seconds + (0 if self.should_exit else settings.keep_alive_seconds)
        for connection in list(self.server_state.connections):
            if isinstance(connection, Connection):
                connection.close_if_stalled(seconds)
        asyncio.get_running_loop().call_later(1, self._close_stalled)

    def _warm_up(self) -> None:
        self._keeper.start_gate()
        # Otherwise each full collection walks every imported object, and holds up all requests.
        gc.collect()
        gc.freeze()
        gate = self._service.gate
        runtime = gate.pipeline.runtime
        logger.info(
            "Serving gate %s with %s in %s at %s",
            *(gate.info.gate, runtime.name, runtime.dtype, self._address),
            extra={"fields": {"gate": gate.info.gate, "lanes": runtime.lanes}},
        )
        self._on_warm()

    def _keep(self, cold: bool) -> None:
        try:
            if cold:
                self._warm_up()
            self._keeper.watch(self._stopped)
        except BaseException as error:
            self._failure = error
            self.config.timeout_lame_duck = 0
            self.should_exit = True
