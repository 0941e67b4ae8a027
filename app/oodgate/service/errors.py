"""The service's errors. `RequestMiddleware` sends each as `{"error": "..."}`."""

from typing import NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from oodgate.errors import OodgateError

# This is nginx's status for a caller who disconnects. It appears only in logs and metrics.
CALLER_LEFT = 499


class Problem(BaseModel):
    error: str


class HTTPError(OodgateError):
    """An error whose answer needs headers of its own."""

    def __init__(self, message: str, status: int, headers: dict[str, str]) -> None:
        super().__init__(message, status=status)
        self.headers = headers


def overloaded() -> OodgateError:
    return OodgateError("the service is overloaded: try again shortly", status=503)


def caller_left() -> OodgateError:
    return OodgateError("the caller left before the answer", status=CALLER_LEFT)


def translate_framework_errors(app: FastAPI) -> None:
    """Raise FastAPI's own errors again as ours, so that all answers have one form."""

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> NoReturn:
        problem = error.errors()[0]
        raise OodgateError(f"{problem['loc'][-1]}: {problem['msg']}")

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> NoReturn:
        prefix = request.scope["root_path"]
        message = f"{error.detail}: POST an image to {prefix}/classify, or see {prefix}/docs"
        raise HTTPError(message, error.status_code, dict(error.headers or {}))
