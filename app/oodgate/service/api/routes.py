"""The routes that classify images, and those that report on the service."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from oodgate.errors import OodgateError
from oodgate.gate.metadata import GateInfo
from oodgate.gate.verdict import Verdict
from oodgate.service.errors import Problem
from oodgate.service.service import ImageResult, get_service
from oodgate.service.uploads.body import RequestBody
from oodgate.service.uploads.images import read_images, request_body_schema

router = APIRouter()

Tpr = Annotated[
    float | None,
    Query(gt=0, lt=1, description="The share of known images to accept, for this request only."),
]


class Batch(BaseModel):
    results: list[Verdict | Problem]


class Status(BaseModel):
    status: str


@router.post("/classify", openapi_extra=request_body_schema(batch=False))
async def classify(request: Request, tpr: Tpr = None) -> Verdict:
    """Label one image, and accept or reject it. A rejected image is a 200."""
    (result,) = await _classify_body(request, tpr, batch=False)
    if isinstance(result, OodgateError):
        raise result
    return result


@router.post("/classify/batch", openapi_extra=request_body_schema(batch=True))
async def classify_batch(request: Request, tpr: Tpr = None) -> Batch:
    """A verdict or an error for each image, in order."""
    results = await _classify_body(request, tpr, batch=True)
    return Batch(
        results=[
            each if isinstance(each, Verdict) else Problem(error=str(each)) for each in results
        ]
    )


@router.head("/health", include_in_schema=False)
@router.get("/health")
async def health() -> Status:
    """The process is alive."""
    return Status(status="ok")


@router.head("/ready", include_in_schema=False)
@router.get("/ready")
async def ready(request: Request) -> Status:
    """The gate is loaded, the backbone is warm and working, and no stop was asked for."""
    get_service(request).check_ready()
    return Status(status="ready")


@router.get("/gate")
async def gate_info(request: Request) -> GateInfo:
    """The gate's classes, backbone and calibration."""
    return get_service(request).reloader.gate.info


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def prometheus(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    return Response(get_service(request).metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _classify_body(request: Request, tpr: float | None, *, batch: bool) -> list[ImageResult]:
    service, content_type = get_service(request), request.headers.get("content-type", "")
    with RequestBody(request) as body:
        images = await read_images(
            body, content_type, service.settings.max_batch_images, batch=batch
        )
        return await service.classify(request, service.reloader.gate, images, tpr)
