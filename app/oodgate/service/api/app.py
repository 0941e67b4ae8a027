"""Building the FastAPI app, for `oodgate serve` and for users' own servers."""

import asyncio
import weakref
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.options import Device, Dtype, FilePath
from oodgate.service.api import inference_protocol, routes
from oodgate.service.api.middleware import RequestMiddleware, is_open
from oodgate.service.errors import Problem, translate_framework_errors
from oodgate.service.page import routes as page
from oodgate.service.service import Service
from oodgate.service.settings import AppSettings

KEY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


def create_app(
    gate: Gate | FilePath | None = None,
    *,
    device: Device | None = None,
    dtype: Dtype | None = None,
    api_key: str | None = None,
    open_metrics: bool | None = None,
    reload_seconds: float | None = None,
    root_path: str | None = None,
    model_name: str | None = None,
    max_body_bytes: int | str | None = None,
    max_batch_images: int | None = None,
    max_queue_requests: int | None = None,
    max_queue_images: int | None = None,
    max_queue_bytes: int | str | None = None,
    upload_seconds: float | None = None,
    rejects_dir: FilePath | None = None,
    rejects_max_bytes: int | str | None = None,
    baseline_reject_rate: float | None = None,
) -> FastAPI:
    """Return the service as an app, to run with an ASGI server or to mount in another app.

    The gate is loaded and warm on return, and is replaced whenever its file is. The app's threads
    end when it is shut down or dropped. An argument that is None takes its `OODGATE_*` variable,
    or else the default of `oodgate serve`. Sizes are bytes, or text such as "20MB".

    Args:
        gate: A gate file, or a loaded gate, which the app never closes. The default is the
            example gate.
        device: Where to run a gate file, as in `Gate.load`. A loaded gate keeps its own.
        dtype: The number type for a gate file, as in `Gate.load`. A loaded gate keeps its own.
        api_key: The key that all routes need, except the probes and the page's files.
        open_metrics: Whether `/metrics` is served without the key.
        reload_seconds: How often to look at the gate's file. 0 is never.
        root_path: A gateway's path prefix. A mounted app takes its prefix from the mount instead.
        model_name: The model's name in the Open Inference Protocol.
        max_body_bytes: The size of the largest request.
        max_batch_images: The most images in one request.
        max_queue_requests: The most requests that may be waiting or running.
        max_queue_images: The number of images in progress past which batches are refused.
        max_queue_bytes: The most memory that request bodies may take together.
        upload_seconds: The longest that a body may take to arrive.
        rejects_dir: A folder in which to keep rejected images. By default none are kept.
        rejects_max_bytes: The size at which that folder takes no more.
        baseline_reject_rate: The share of rejects that the drift alert takes as normal.

    Raises:
        OodgateError: A setting is not valid, or the gate cannot be loaded.
    """
    options = dict(locals())
    loaded = options.pop("gate") if isinstance(gate, Gate) else None
    if loaded and (device or dtype):
        raise OodgateError("a loaded gate keeps its `device` and `dtype`: give them to `Gate.load`")
    service = Service(AppSettings.with_options(**options), loaded)
    app = build_app(service)
    # A mounted app gets no lifespan events, so it starts here and stops when it is dropped.
    service.start()
    weakref.finalize(app, service.stop)
    return app


def build_app(service: Service) -> FastAPI:
    """Put the routes around a service. They answer 503 until the service has started."""
    app = FastAPI(
        title="oodgate",
        version=version("oodgate"),
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    translate_framework_errors(app)
    app.add_middleware(RequestMiddleware, service=service)
    for router in (routes.router, inference_protocol.router, page.router):
        app.include_router(router)
    if service.settings.api_key:
        _document_key(app.openapi(), service.settings)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    # This starts an app again that has been shut down before, as a user's tests do.
    await asyncio.to_thread(app.state.service.start)
    try:
        yield
    finally:
        await asyncio.to_thread(app.state.service.stop, timeout=None)


def _document_key(document: dict[str, Any], settings: AppSettings) -> None:
    """Mark the routes that need the key, which gives `/docs` its Authorize button."""
    document["components"]["securitySchemes"] = KEY_SCHEMES
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if not is_open(path, settings):
                operation["security"] = [{name: []} for name in KEY_SCHEMES]
