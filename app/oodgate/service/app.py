"""The routes."""

import asyncio
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from PIL import Image
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from oodgate.errors import BackboneError, ImageError, OodgateError
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import GateInfo
from oodgate.gate.verdict import Verdict
from oodgate.service.errors import Problem, add_error_handlers
from oodgate.service.metrics import Metrics, RequestMetricsMiddleware
from oodgate.service.settings import Settings
from oodgate.service.uploads import read_images, request_body_schema, to_bytes

Tpr = Annotated[
    float | None,
    Query(gt=0, lt=1, description="The share of known images to accept, for this request only."),
]


class Batch(BaseModel):
    results: list[Verdict | Problem]


class Status(BaseModel):
    status: str


def create_app(gate: Gate, settings: Settings) -> FastAPI:
    app = FastAPI(
        title="oodgate",
        version=version("oodgate"),
        redoc_url=None,
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
    )
    app.state.gate = gate
    metrics = Metrics(gate)
    app.add_middleware(RequestMetricsMiddleware, metrics=metrics)
    add_error_handlers(app)

    async def judge(image: bytes | str, tpr: float | None) -> Verdict:
        verdict = await asyncio.wrap_future(gate.submit(to_bytes(image), tpr=tpr))
        metrics.decisions.labels(verdict.label, verdict.decision).inc()
        return verdict

    async def judge_one_of_many(image: bytes | str, tpr: float | None) -> Verdict | Problem:
        try:
            return await judge(image, tpr)
        except (ImageError, BackboneError) as error:
            return Problem(error=str(error))

    @app.post("/classify", openapi_extra=request_body_schema(batch=False))
    async def classify(request: Request, tpr: Tpr = None) -> Verdict:
        """Label one image, and accept or reject it. A rejected image is a 200."""
        (image,) = await read_images(request, settings, batch=False)
        return await judge(image, tpr)

    @app.post("/classify/batch", openapi_extra=request_body_schema(batch=True))
    async def classify_batch(request: Request, tpr: Tpr = None) -> Batch:
        """A verdict or an error for each image, in order."""
        images = await read_images(request, settings, batch=True)
        results = await asyncio.gather(*(judge_one_of_many(image, tpr) for image in images))
        return Batch(results=results)

    @app.get("/health")
    async def health() -> Status:
        """The process is alive."""
        return Status(status="ok")

    @app.get("/ready")
    async def ready() -> Status:
        """The gate is loaded, and the backbone is warm and working."""
        if not gate.pipeline.working:
            # A gateway sends nothing while this is 503, so recovery must be found out here.
            with suppress(Exception):
                await asyncio.wrap_future(gate.submit(Image.new("RGB", (8, 8))))
        if not gate.pipeline.working:
            raise OodgateError("the backbone is failing: restart the service", status=503)
        return Status(status="ready")

    @app.get("/gate")
    async def gate_info() -> GateInfo:
        """The gate's classes, backbone and calibration."""
        return gate.info

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
