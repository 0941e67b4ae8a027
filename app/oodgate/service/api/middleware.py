"""The work around every route: request ids, the API key, early refusals, metrics and the log."""

import asyncio
import hashlib
import hmac
import json
import logging
import random
import re
import time
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oodgate.errors import OodgateError
from oodgate.service.errors import HTTPError, overloaded
from oodgate.service.service import Service
from oodgate.service.settings import AppSettings
from oodgate.service.uploads.body import BODY_READ, too_large

logger = logging.getLogger(__name__)

# The probes need no key, and nor do the files that are the same for every gate.
OPEN_PATHS = re.compile(
    r"/(|health|ready|docs|openapi\.json|static/[^/]+"
    r"|v2/health/(live|ready)|v2/models/[^/]+(/versions/[^/]+)?/ready)|"
)
PLAIN_ID = re.compile(rb"[\w.:=+/-]{1,128}")
IMAGE_PATHS = re.compile(r"(/classify(?:/batch)?)|/v2/models/.+/infer")
INFER_ROUTE = "/v2/models/{model}/infer"
POLLED_ROUTES = re.compile(r"/health|/metrics|/v2/health/live|.*/ready")
BUSY_LOG_SECONDS = 1
LONGEST_LOGGED_PATH = 200


def is_open(path: str, settings: AppSettings) -> bool:
    """Say whether a path, without the app's prefix, is answered without the API key."""
    return settings.open_metrics if path == "/metrics" else bool(OPEN_PATHS.fullmatch(path))


class RequestMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._settings = app, service, service.settings
        key = service.settings.api_key
        self._key_digest = _digest(key.get_secret_value().encode()) if key else None
        self._busy_logged = 0.0
        # A host may have seeded the global generator.
        self._random = random.Random()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, problem = time.perf_counter(), 0, None
        headers: dict[bytes, bytes] = dict(scope["headers"])
        # A mount, or the server, knows the prefix better than the setting does.
        mounted_at = scope.get("root_path", "")
        prefix = mounted_at or self._settings.root_path
        path = _without_prefix(scope, prefix)
        # The router must see the very path that the key is checked for, and no route of a host's.
        scope = dict(scope, root_path=prefix, path=prefix + path, route=None, path_params={})
        takes_images = scope["method"] == "POST" and IMAGE_PATHS.fullmatch(path)
        if not PLAIN_ID.fullmatch(request_id := headers.get(b"x-request-id", b"")):
            request_id = b"%032x" % self._random.getrandbits(128)

        async def answer(message: Message) -> None:
            nonlocal status
            if "status" in message:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            self._check_key(path, headers)
            if takes_images:
                self._refuse_early(headers)
            await self._app(scope, receive, answer)
        except Exception as error:
            if status:
                raise
            problem = await _send_problem(error, request_id, answer)
        seconds = time.perf_counter() - started
        # The label is the route's pattern, since callers' paths would add series without bound.
        route = getattr(scope["route"], "path", "other")
        if takes_images:
            route = takes_images[1] or INFER_ROUTE
        self._service.metrics.record_request(route, status, seconds)
        if self._is_worth_logging(route, status, started):
            fields = {
                "request_id": request_id.decode(),
                "client": scope.get("client") and scope["client"][0],
                "method": scope["method"],
                "path": (mounted_at + path)[:LONGEST_LOGGED_PATH],
                "status": status,
                "seconds": round(seconds, 6),
            }
            level = logging.ERROR if status == 500 else logging.INFO
            logger.log(level, problem or "Answered", extra={"fields": fields})
        if problem is not None:
            await self._finish_refusal(scope, headers, receive, send)

    def _check_key(self, path: str, headers: dict[bytes, bytes]) -> None:
        if self._key_digest is None or is_open(path, self._settings):
            return
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = [headers.get(b"x-api-key", b""), token if scheme.lower() == b"bearer" else b""]
        # Digests are compared, so that the time taken does not reveal the key's length either.
        if not any(hmac.compare_digest(_digest(key.strip()), self._key_digest) for key in offered):
            raise HTTPError(
                "the API key is missing or wrong: send it as Authorization: Bearer KEY, "
                "or as X-API-Key: KEY",
                401,
                {"WWW-Authenticate": "Bearer"},
            )

    def _refuse_early(self, headers: dict[bytes, bytes]) -> None:
        """Refuse what the headers rule out, which is cheap because no body has been read yet."""
        length = int(headers.get(b"content-length", 0))
        if length > self._settings.max_body_bytes:
            raise too_large(self._settings.max_body_bytes)
        if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
            message = "the body is compressed: send it without a Content-Encoding"
            raise HTTPError(message, 415, {"Accept-Encoding": "identity"})
        # Reading the gate raises a 503 while it is still loading.
        if self._service.reloader.gate and not self._service.admission.can_admit(length):
            raise overloaded()

    def _is_worth_logging(self, route: str, status: int, now: float) -> bool:
        if POLLED_ROUTES.fullmatch(route) and status in (200, 503):
            return False
        if status == 503:
            # Logging each 503 would cost more than the refusal does.
            if now < self._busy_logged + BUSY_LOG_SECONDS:
                return False
            self._busy_logged = now
        return True

    async def _finish_refusal(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        """End an error's answer, after reading the rest of the body if the connection closes.

        Closing on a caller who is still sending would reset it before it reads the answer.
        """
        closes = b"close" in headers.get(b"connection", b"").lower()
        closes = closes or scope["http_version"] == "1.0" or self._service.draining
        if closes and not scope.get(BODY_READ):
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.upload_seconds):
                    while (await receive()).get("more_body"):
                        pass
        await send({"type": "http.response.body"})


def _without_prefix(scope: Scope, prefix: str) -> str:
    """Return the path within the app, whether a gateway has stripped its own prefix or not."""
    path: str = scope["path"]
    # In a mounted app, `app_root_path` is the part of the prefix that is the gateway's.
    for whole in (path, scope.get("app_root_path", "") + path):
        if f"{whole}/".startswith(f"{prefix}/"):
            return whole.removeprefix(prefix)
    return path


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


async def _send_problem(error: Exception, request_id: bytes, send: Send) -> str:
    """Send an error's answer without ending it, and return its message."""
    if not isinstance(error, OodgateError):
        fields = {"request_id": request_id.decode()}
        logger.error("A request failed", exc_info=error, extra={"fields": fields})
        error = OodgateError("the service failed: its log has the cause", status=500)
    body = json.dumps({"error": str(error)}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    if error.status == 503:
        headers.append((b"retry-after", b"1"))
    if isinstance(error, HTTPError):
        headers += [(name.lower().encode(), text.encode()) for name, text in error.headers.items()]
    await send({"type": "http.response.start", "status": error.status, "headers": headers})
    await send({"type": "http.response.body", "body": body, "more_body": True})
    return str(error)
