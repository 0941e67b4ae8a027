"""Starting the service, as one process or several."""

import errno
import socket

from oodgate.errors import OodgateError
from oodgate.runtime.cores import share_threads
from oodgate.service.process.logs import log_as_json
from oodgate.service.settings import Settings


def serve(settings: Settings) -> None:
    log_as_json(settings.log_level)
    # The server is imported after this, because NumPy sizes its thread pool when it is imported.
    share_threads(settings.workers)
    # The port comes first, so that a taken one is reported before a download, not after it.
    with _listen(settings.host, settings.port) as listener:
        if settings.workers > 1:
            from oodgate.service.process.workers import supervise

            supervise(settings, listener)
        else:
            from oodgate.service.process.server import Server

            Server(settings, listener).serve_until_stopped()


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
