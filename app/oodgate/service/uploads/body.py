"""Reading a request's body within the limits on its size, its time and all bodies' memory."""

import asyncio
import io
import time
from collections.abc import Callable
from typing import Self

from starlette.requests import Request

from oodgate.errors import OodgateError
from oodgate.service.errors import HTTPError, caller_left
from oodgate.service.service import get_service

# This key of the ASGI scope is true once nothing more is to be read.
BODY_READ = "oodgate.body_read"
# Each request counts as at least the memory of its connection, which bounds empty uploads too.
REQUEST_BYTES = 32 * 1024


def too_large(limit: int) -> OodgateError:
    message = f"the request is over {limit:d} bytes: send smaller or fewer images"
    return OodgateError(message, status=413)


class RequestBody:
    """A body, whose bytes count against the queue's limit until the `with` block ends."""

    def __init__(self, request: Request) -> None:
        self._request, self._service = request, get_service(request)
        self._reserved = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._service.admission.release_bytes(self._reserved)

    async def read(self) -> bytes:
        whole = io.BytesIO()
        await self.read_into(whole.write)
        return whole.getvalue()

    async def read_into(self, write: Callable[[bytes], object]) -> None:
        settings = self._service.settings
        seconds, limit = settings.upload_seconds, settings.max_body_bytes
        self._reserve(min(REQUEST_BYTES, limit))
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
                    self._reserve(received)
                    write(chunk)
        except TimeoutError:
            self._request.scope[BODY_READ] = True
            late = f"the upload took over {seconds:g} s: send it faster, or in smaller requests"
            raise HTTPError(late, 408, {"Connection": "close"}) from None
        self._service.metrics.upload.observe(time.perf_counter() - started)

    def _reserve(self, total: int) -> None:
        if total > self._reserved:
            self._service.admission.reserve_bytes(total - self._reserved)
            self._reserved = total
