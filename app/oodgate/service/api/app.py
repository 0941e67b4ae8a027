"""The routes."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import GateInfo
from oodgate.gate.verdict import Verdict
from oodgate.service.api.access import SCHEMES, Access
from oodgate.service.api.inference_protocol import add_inference_protocol
from oodgate.service.api.middleware import RequestMiddleware
from oodgate.service.errors import Problem, translate_framework_errors
from oodgate.service.page import add_page
from oodgate.service.service import Outcome, Service
from oodgate.service.settings import Settings
from oodgate.service.shortcut import Shortcut
from oodgate.service.uploads.images import read_images, request_body_schema

Tpr = Annotated[
    float | None,
    Query(gt=0, lt=1, description="The share of known images to accept, for this request only."),
]


class Batch(BaseModel):
    results: list[Verdict | Problem]


class Status(BaseModel):
    status: str


def create_app(gate: Gate | None, settings: Settings) -> FastAPI:
    """Without a gate it is not ready, until one is given to `app.state.service.set_gate`."""
    app = FastAPI(
        title="oodgate",
        version=version("oodgate"),
        docs_url=None,
        redoc_url=None,
        root_path=settings.root_path,
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    service = app.state.service = Service(settings, app.state)
    if gate:
        service.set_gate(gate)
    translate_framework_errors(app)
    _add_routes(app, service)
    app.add_middleware(RequestMiddleware, service=service)
    add_inference_protocol(app, service)
    add_page(app)
    if settings.api_key:
        _document_key(app.openapi(), Access(settings))
    return app


def _add_routes(app: FastAPI, service: Service) -> None:
    async def judge(request: Request, tpr: float | None, *, batch: bool) -> list[Outcome]:
        content_type = request.headers.get("content-type", "")
        most = service.settings.max_batch_images
        with service.body(request) as body:
            images = await read_images(body, content_type, most, batch=batch)
            return await service.judge(request, service.gate, images, tpr)

    @app.post("/classify", openapi_extra=request_body_schema(batch=False))
    async def classify(request: Request, tpr: Tpr = None) -> Verdict:
        """Label one image, and accept or reject it. A rejected image is a 200."""
        (outcome,) = await judge(request, tpr, batch=False)
        if isinstance(outcome, OodgateError):
            raise outcome
        return outcome

    app.add_middleware(Shortcut, path=f"{app.root_path}/classify", endpoint=classify)

    @app.post("/classify/batch", openapi_extra=request_body_schema(batch=True))
    async def classify_batch(request: Request, tpr: Tpr = None) -> Batch:
        """A verdict or an error for each image, in order."""
        return Batch(
            results=[
                outcome if isinstance(outcome, Verdict) else Problem(error=str(outcome))
                for outcome in await judge(request, tpr, batch=True)
            ]
        )

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> Status:
        """The process is alive."""
        return Status(status="ok")

    @app.head("/ready", include_in_schema=False)
    @app.get("/ready")
    async def ready() -> Status:
        """The gate is loaded, the backbone is warm and working, and no stop was asked for."""
        service.check_ready()
        return Status(status="ready")

    @app.get("/gate")
    async def gate_info() -> GateInfo:
        """The gate's classes, backbone and calibration."""
        return service.gate.info

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def prometheus() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(service.metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _document_key(document: dict[str, Any], access: Access) -> None:
    """Gives `/docs` its Authorize button."""
    document["components"]["securitySchemes"] = SCHEMES
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if not access.is_open(path):
                operation["security"] = [{name: []} for name in SCHEMES]
