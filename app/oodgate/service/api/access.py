"""The API key."""

import hashlib
import hmac
import re

from oodgate.service.errors import Refusal
from oodgate.service.settings import Settings

# The probes, and the files that are the same for every gate.
OPEN_PATHS = re.compile(
    r"/(|health|ready|docs|openapi\.json|static/[^/]+"
    r"|v2/health/(live|ready)|v2/models/[^/]+(/versions/[^/]+)?/ready)|"
)
SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


class Access:
    def __init__(self, settings: Settings) -> None:
        key = settings.api_key
        self._digest = _digest(key.get_secret_value().encode()) if key else None
        self._open_metrics = settings.open_metrics

    def is_open(self, path: str) -> bool:
        return self._open_metrics if path == "/metrics" else bool(OPEN_PATHS.fullmatch(path))

    def check(self, path: str, headers: dict[bytes, bytes]) -> None:
        if self._digest is None:
            return
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = [headers.get(b"x-api-key", b""), token if scheme.lower() == b"bearer" else b""]
        # Digests, so that the time does not tell the key's length either.
        if any(hmac.compare_digest(_digest(key.strip()), self._digest) for key in offered):
            return
        if not self.is_open(path):
            raise Refusal(
                "the API key is missing or wrong: send it as Authorization: Bearer KEY, "
                "or as X-API-Key: KEY",
                401,
                {"WWW-Authenticate": "Bearer"},
            )


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
