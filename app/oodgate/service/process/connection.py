"""uvicorn's connection, with the limits that it lacks."""

import json
import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_HEAD_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._idle_since = time.monotonic()
        self._head_bytes: int | None = None

    def close_if_stalled(self, seconds: float) -> None:
        """uvicorn's own timer misses a caller who sends half a request, or reads no answer."""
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
