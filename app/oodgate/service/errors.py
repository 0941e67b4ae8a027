"""Every failure as `{"error": "what is wrong and what to do"}`, which `RequestMiddleware` sends."""

from typing import NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from oodgate.errors import OodgateError

# nginx's status for this. It shows in logs and metrics only.
CALLER_LEFT = 499


class Problem(BaseModel):
    error: str


class Refusal(OodgateError):  # noqa: N818
    def __init__(self, message: str, status: int, headers: dict[str, str]) -> None:
        super().__init__(message, status=status)
        self.headers = headers


def overloaded() -> OodgateError:
    return OodgateError("the service is overloaded: try again shortly", status=503)


def caller_left() -> OodgateError:
    return OodgateError("the caller left before the answer", status=CALLER_LEFT)


def translate_framework_errors(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> NoReturn:
        problem = error.errors()[0]
        raise OodgateError(f"{problem['loc'][-1]}: {problem['msg']}")

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> NoReturn:
        message = f"{error.detail}: POST an image to /classify, or see /docs"
        raise Refusal(message, error.status_code, dict(error.headers or {}))
