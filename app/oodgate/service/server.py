"""Listening for requests."""

import errno
import logging
import socket

import uvicorn

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.service.app import create_app
from oodgate.service.settings import Settings

logger = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    # The port comes first, so that a taken one is reported before a download, not after it.
    with _listen(settings.host, settings.port) as listener:
        gate = Gate.load(settings.gate, device=settings.device, dtype=settings.dtype)
        config = uvicorn.Config(create_app(gate, settings), log_level="warning", ws="none")
        host, port = listener.getsockname()[:2]
        logger.info(
            "Serving gate %s with %s in %s at http://%s:%d",
            gate.info.gate,
            gate.pipeline.runtime.name,
            gate.pipeline.runtime.dtype,
            f"[{host}]" if ":" in host else host,
            port,
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"port {port} is taken: stop what uses it, or choose another with --port"
        else:
            message = f"cannot listen on {host}:{port} ({error.strerror}): check --host and --port"
        raise OodgateError(message) from error
