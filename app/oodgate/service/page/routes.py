"""The page's routes. Its URLs are all relative, so it works under any path prefix."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.staticfiles import StaticFiles

from oodgate.service.page.distribution import Distribution, distribution
from oodgate.service.service import get_service

HEADERS = {
    # Swagger UI's style sheet holds its icons as data: URLs.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Browsers must revalidate, or an upgrade would leave them with a mix of old and new scripts.
    "Cache-Control": "no-cache",
}

PAGES = StaticFiles(directory=Path(__file__).parent)
ASSETS = StaticFiles(
    directory=Path(__file__).with_name("static"), packages=[("fastapi_offline", "static")]
)

router = APIRouter()


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def page(request: Request) -> Response:
    return await _send_file(PAGES, "index.html", request)


@router.api_route("/docs", methods=["GET", "HEAD"], include_in_schema=False)
async def docs(request: Request) -> Response:
    return await _send_file(PAGES, "docs.html", request)


@router.api_route("/static/{name}", methods=["GET", "HEAD"], include_in_schema=False)
async def asset(request: Request, name: str) -> Response:
    return await _send_file(ASSETS, name, request)


@router.get("/gate/distribution")
async def gate_distribution(
    request: Request,
    tpr: Annotated[
        float | None, Query(gt=0, lt=1, description="By default, the gate's own.")
    ] = None,
    label: Annotated[
        int, Query(ge=0, description="The index of the label whose histogram is wanted.")
    ] = 0,
) -> Distribution:
    """A histogram of known images' scores, and each label's threshold at a TPR."""
    return distribution(get_service(request).reloader.gate, tpr, label)


async def _send_file(files: StaticFiles, name: str, request: Request) -> Response:
    response = await files.get_response(name, request.scope)
    response.headers.update(HEADERS)
    return response
