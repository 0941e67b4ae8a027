"""A request's body, within the limits on its size and time and on all bodies together."""

import asyncio
import time
from collections.abc import Callable
from typing import Self

from starlette.requests import Request

from oodgate.errors import OodgateError
from oodgate.service.admission import Admission
from oodgate.service.errors import Refusal, caller_left
from oodgate.service.metrics import Metrics
from oodgate.service.settings import Settings

# Set in the ASGI scope once nothing more is to be read.
BODY_READ = "oodgate.body_read"
# About what a connection and its request take, so that empty uploads are bounded too.
REQUEST_BYTES = 32 * 1024


def too_large(limit: int) -> OodgateError:
    message = f"the request is over {limit:d} bytes: send smaller or fewer images"
    return OodgateError(message, status=413)


class Body:
    """Counts against the room until the block ends."""

    def __init__(
        self, request: Request, room: Admission, settings: Settings, metrics: Metrics
    ) -> None:
        self._request = request
        self._room = room
        self._settings = settings
        self._metrics = metrics
        self._held = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._room.free_bytes(self._held)

    async def read_into(self, write: Callable[[bytes], object]) -> None:
        seconds, limit = self._settings.upload_seconds, self._settings.max_body_bytes
        self._hold(min(REQUEST_BYTES, limit))
        started, received, more = time.perf_counter(), 0, True
        try:
            async with asyncio.timeout(seconds):
                while more:
                    message = await self._request.receive()
                    if message["type"] == "http.disconnect":
                        raise caller_left()
                    chunk, more = message.get("body", b""), message.get("more_body", False)
                    self._request.scope[BODY_READ] = not more
                    received += len(chunk)
                    if received > limit:
                        raise too_large(limit)
                    self._hold(received)
                    write(chunk)
        except TimeoutError:
            self._request.scope[BODY_READ] = True
            late = f"the upload took over {seconds:g} s: send it faster, or in smaller requests"
            raise Refusal(late, 408, {"Connection": "close"}) from None
        self._metrics.upload.observe(time.perf_counter() - started)

    def _hold(self, total: int) -> None:
        if total > self._held:
            self._room.take_bytes(total - self._held)
            self._held = total
