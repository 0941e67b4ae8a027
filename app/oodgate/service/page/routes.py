"""The page's routes. Its own URLs are all relative, so a gateway's path prefix needs no code."""

from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from starlette.staticfiles import StaticFiles

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.service.page.distribution import Distribution, distribution

HEADERS = {
    # Swagger UI's style sheet holds its icons as data: URLs.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Revalidate, or an upgrade would leave browsers with a mix of old and new scripts.
    "Cache-Control": "no-cache",
}


def add_page(app: FastAPI) -> None:
    """Needs `docs_url=None`, and `app.state.gate`: the Gate being served, or None until warm."""
    pages = StaticFiles(directory=Path(__file__).parent)
    assets = StaticFiles(
        directory=Path(__file__).with_name("static"), packages=[("fastapi_offline", "static")]
    )

    async def send(files: StaticFiles, name: str, request: Request) -> Response:
        response = await files.get_response(name, request.scope)
        response.headers.update(HEADERS)
        return response

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page(request: Request) -> Response:
        return await send(pages, "index.html", request)

    @app.api_route("/docs", methods=["GET", "HEAD"], include_in_schema=False)
    async def docs(request: Request) -> Response:
        return await send(pages, "docs.html", request)

    # Not a mount, which finds no file once a gateway has stripped the application's root path.
    @app.api_route("/static/{name}", methods=["GET", "HEAD"], include_in_schema=False)
    async def asset(request: Request, name: str) -> Response:
        return await send(assets, name, request)

    @app.get("/gate/distribution")
    async def gate_distribution(
        tpr: Annotated[
            float | None, Query(gt=0, lt=1, description="By default, the gate's own.")
        ] = None,
        label: Annotated[
            int, Query(ge=0, description="The index of the label whose histogram is wanted.")
        ] = 0,
    ) -> Distribution:
        """A histogram of known images' scores, and each label's threshold at a TPR."""
        gate: Gate | None = app.state.gate
        if gate is None:
            raise OodgateError("the gate is still loading: try again shortly", status=503)
        return distribution(gate, tpr, label)
