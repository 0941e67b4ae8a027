"""What every request passes: its id, the key, early refusals, errors, metrics and the log."""

import asyncio
import json
import logging
import random
import re
import time
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oodgate.errors import OodgateError
from oodgate.service.api.access import Access
from oodgate.service.errors import Refusal, overloaded
from oodgate.service.service import Service
from oodgate.service.uploads.body import BODY_READ, too_large

logger = logging.getLogger(__name__)

PLAIN_ID = re.compile(rb"[\w.:=+/-]{1,128}")
IMAGE_PATHS = re.compile(r"(/classify(?:/batch)?)|/v2/models/.+/infer")
INFER_ROUTE = "/v2/models/{model}/infer"
POLLED = re.compile(r"/health|/metrics|/v2/health/live|.*/ready")
BUSY_LOG_SECONDS = 1
LONGEST_LOGGED_PATH = 200


class RequestMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        self._settings = service.settings
        self._access = Access(service.settings)
        self._busy_logged = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, problem = time.perf_counter(), 0, None
        headers: dict[bytes, bytes] = dict(scope["headers"])
        path = self._path_within_prefix(scope)
        takes_images = scope["method"] == "POST" and IMAGE_PATHS.fullmatch(path)
        if not PLAIN_ID.fullmatch(request_id := headers.get(b"x-request-id", b"")):
            request_id = b"%032x" % random.getrandbits(128)

        async def answer(message: Message) -> None:
            nonlocal status
            if "status" in message:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            self._access.check(path, headers)
            if takes_images:
                self._admit(headers)
            await self._app(scope, receive, answer)
        except Exception as error:
            if status:
                raise
            problem = await _send_problem(error, request_id, answer)
        seconds = time.perf_counter() - started
        # The route's pattern, since a caller's own paths would add series without bound.
        route = getattr(scope.get("route"), "path", "other")
        if takes_images:
            route = takes_images[1] or INFER_ROUTE
        self._service.metrics.note_request(route, status, seconds)
        if self._is_worth_logging(route, status, started):
            fields = {
                "request_id": request_id.decode(),
                "client": scope["client"] and scope["client"][0],
                "method": scope["method"],
                "path": path[:LONGEST_LOGGED_PATH],
                "status": status,
                "seconds": round(seconds, 6),
            }
            level = logging.ERROR if status == 500 else logging.INFO
            logger.log(level, problem or "Answered", extra={"fields": fields})
        if problem is not None:
            await self._finish_refusal(scope, headers, receive, send)

    def _path_within_prefix(self, scope: Scope) -> str:
        """Gateways differ in whether they strip the prefix. Redirects need it there."""
        prefix, path = self._settings.root_path, str(scope["path"])
        if f"{path}/".startswith(f"{prefix}/"):
            return path.removeprefix(prefix)
        scope["path"] = prefix + path
        return path

    def _admit(self, headers: dict[bytes, bytes]) -> None:
        """Before the body is read or the request routed, so that refusing costs little."""
        length = int(headers.get(b"content-length", 0))
        if length > self._settings.max_body_bytes:
            raise too_large(self._settings.max_body_bytes)
        if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
            message = "the body is compressed: send it without a Content-Encoding"
            raise Refusal(message, 415, {"Accept-Encoding": "identity"})
        if self._service.gate and not self._service.room.admits(length):
            raise overloaded()

    def _is_worth_logging(self, route: str, status: int, now: float) -> bool:
        if POLLED.fullmatch(route) and status in (200, 503):
            return False
        if status == 503:
            # A line for each would cost more than the refusal does.
            if now < self._busy_logged + BUSY_LOG_SECONDS:
                return False
            self._busy_logged = now
        return True

    async def _finish_refusal(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        """Closing on a caller who is still sending would reset it before it reads the answer."""
        closes = b"close" in headers.get(b"connection", b"").lower()
        closes = closes or scope["http_version"] == "1.0" or self._service.draining
        if closes and not scope.get(BODY_READ):
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.upload_seconds):
                    while (await receive()).get("more_body"):
                        pass
        await send({"type": "http.response.body"})


async def _send_problem(error: Exception, request_id: bytes, send: Send) -> str:
    """All of the answer, but without ending it."""
    if not isinstance(error, OodgateError):
        fields = {"request_id": request_id.decode()}
        logger.error("A request failed", exc_info=error, extra={"fields": fields})
        error = OodgateError("the service failed: its log has the cause", status=500)
    body = json.dumps({"error": str(error)}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if error.status == 503:
        headers.append((b"retry-after", b"1"))
    if isinstance(error, Refusal):
        headers += [(name.lower().encode(), text.encode()) for name, text in error.headers.items()]
    await send({"type": "http.response.start", "status": error.status, "headers": headers})
    await send({"type": "http.response.body", "body": body, "more_body": True})
    return str(error)
