"""The commonest request, taken straight to its endpoint."""

from collections.abc import Awaitable, Callable

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send


class Shortcut:
    """With no query to check, FastAPI's routing and injection would only double the loop's work."""

    def __init__(
        self, app: ASGIApp, path: str, endpoint: Callable[[Request], Awaitable[BaseModel]]
    ) -> None:
        self._app = app
        self._request_line = "POST", path, b""
        self._endpoint = endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if self._request_line == (
            scope.get("method"),
            scope.get("path"),
            scope.get("query_string"),
        ):
            answer = await self._endpoint(Request(scope, receive))
            app = Response(answer.model_dump_json(), media_type="application/json")
        await app(scope, receive, send)
