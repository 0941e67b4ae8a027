"""The Open Inference Protocol: the v2 REST API of KServe and Triton."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.service.service import ImageResult, get_service
from oodgate.service.uploads.body import RequestBody
from oodgate.service.uploads.encoded import DeferredUpload, Upload, from_base64, parse_json
from oodgate.service.uploads.images import check_count

router = APIRouter(tags=["Open Inference Protocol"])

INPUT = "image"
OUTPUTS = {
    "label": "BYTES",
    "decision": "BYTES",
    "score": "FP64",
    "threshold": "FP64",
    "p_value": "FP64",
    "confidence": "FP64",
    "error": "BYTES",
}
LENGTH_BYTES = 4


class _Parameters(BaseModel):
    tpr: float | None = Field(default=None, gt=0, lt=1)
    binary_data_size: NonNegativeInt | None = None


class _Input(BaseModel):
    """The model has only one input, so its name is not checked."""

    datatype: Literal["BYTES"]
    shape: list[NonNegativeInt] = Field(max_length=2)
    data: list[str | list[str]] = []
    parameters: _Parameters = _Parameters()


class _Output(BaseModel):
    name: str


class InferRequest(BaseModel):
    id: str = Field("", max_length=1024)
    inputs: list[_Input] = Field(min_length=1, max_length=1)
    outputs: list[_Output] | None = None
    parameters: _Parameters = _Parameters()

    def output_names(self) -> list[str]:
        return list(dict.fromkeys(output.name for output in self.outputs or [])) or list(OUTPUTS)


class Tensor(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class Output(Tensor):
    data: list[str | float | None]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]


class Inference(BaseModel):
    model_name: str
    model_version: str
    id: str
    outputs: list[Output]


def _request_schema() -> dict[str, Any]:
    image = {"name": INPUT, "datatype": "BYTES", "shape": [1], "data": ["<base64>"]}
    schema = {
        "type": "object",
        "required": ["inputs"],
        "properties": {"inputs": {"type": "array", "items": {"type": "object"}}},
    }
    content = {"application/json": {"schema": schema, "example": {"inputs": [image]}}}
    return {"requestBody": {"required": True, "content": content}}


@router.get("/v2")
async def server_metadata(request: Request) -> ServerMetadata:
    version = request.app.version
    return ServerMetadata(name="oodgate", version=version, extensions=["binary_tensor_data"])


@router.get("/v2/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready")
async def server_ready(request: Request) -> dict[str, bool]:
    get_service(request).check_ready()
    return {"ready": True}


@router.get("/v2/models/{model}/versions/{version}/ready", include_in_schema=False)
@router.get("/v2/models/{model}/ready")
async def model_ready(model: str, request: Request) -> dict[str, str | bool]:
    _find_gate(model, request)
    get_service(request).check_ready()
    return {"name": model, "ready": True}


@router.get("/v2/models/{model}/versions/{version}", include_in_schema=False)
@router.get("/v2/models/{model}")
async def model_metadata(model: str, request: Request) -> ModelMetadata:
    return ModelMetadata(
        name=model,
        versions=[_find_gate(model, request).info.gate],
        platform="oodgate",
        inputs=[Tensor(name=INPUT, datatype="BYTES", shape=[-1])],
        outputs=[Tensor(name=key, datatype=kind, shape=[-1]) for key, kind in OUTPUTS.items()],
    )


@router.post("/v2/models/{model}/versions/{version}/infer", include_in_schema=False)
@router.post("/v2/models/{model}/infer", openapi_extra=_request_schema())
async def infer(model: str, request: Request) -> Inference:
    """Each output has one element for each image. An unreadable image has its `error` set."""
    service, gate = get_service(request), _find_gate(model, request)
    json_length = request.headers.get("inference-header-content-length")
    max_images = service.settings.max_batch_images
    with RequestBody(request) as body:
        asked, images = _parse_request(await body.read(), json_length, max_images)
        results = await service.classify(request, gate, images, asked.parameters.tpr)
    errors = [result for result in results if isinstance(result, OodgateError)]
    if len(errors) == len(results):
        # Raising the error itself would form a cycle with this frame, which holds the images.
        raise OodgateError(str(errors[0]), status=errors[0].status)
    outputs = [
        Output(
            name=key,
            datatype=OUTPUTS[key],
            shape=[len(results)],
            data=[_element(result, key) for result in results],
        )
        for key in asked.output_names()
    ]
    return Inference(model_name=model, model_version=gate.info.gate, id=asked.id, outputs=outputs)


def _find_gate(model: str, request: Request) -> Gate:
    """Return the gate if the path names it. A model's version is its gate's id."""
    service = get_service(request)
    if model != (name := service.settings.model_name):
        raise OodgateError(f"there is no such model: ask for {name!r}", status=404)
    gate = service.reloader.gate
    if request.path_params.get("version", gate.info.gate) != gate.info.gate:
        message = f"there is no such version: ask for {gate.info.gate!r}, or for none"
        raise OodgateError(message, status=404)
    return gate


def _element(result: ImageResult, output: str) -> str | float | None:
    if isinstance(result, Verdict):
        return getattr(result, output, "")
    # The numbers are null, because any stand-in would pass or fail some caller's threshold.
    return {"label": "", "decision": "error", "error": str(result)}.get(output)


def _parse_request(
    body: bytes, json_length: str | None, max_images: int
) -> tuple[InferRequest, list[Upload]]:
    """Parse a body of JSON, which binary data may follow, and find its images."""
    try:
        split = len(body) if json_length is None else int(json_length)
    except ValueError:
        split = -1
    if not 0 <= split <= len(body):
        raise _malformed("Inference-Header-Content-Length is not the length of its JSON")
    try:
        request = parse_json(InferRequest, body[:split], max_images)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(map(str, problem["loc"])) or "the JSON"
        raise _malformed(f"{where}: {problem['msg']}") from None
    if not OUTPUTS.keys() >= set(request.output_names()):
        raise OodgateError(f"there is no such output: choose from {', '.join(OUTPUTS)}", status=400)
    (tensor,) = request.inputs
    if (tensor.parameters.binary_data_size or 0) != len(body) - split:
        raise _malformed("binary_data_size is not the length of what follows the JSON")
    images: list[Upload] = [*islice(_binary_elements(body, split), max_images + 1)]
    for row in tensor.data:
        images += [from_base64(text) for text in ([row] if isinstance(row, str) else row)]
    check_count(len(images), max_images=max_images, batch=True)
    if not images or len(images) != math.prod(tensor.shape):
        raise _malformed(f"the shape is {tensor.shape}, and the input holds {len(images)} images")
    return request, images


def _binary_elements(body: bytes, start: int) -> Iterator[Upload]:
    """Yield the file after each length field. None is copied until its turn to be decoded."""
    while start < len(body):
        first = start + LENGTH_BYTES
        start = first + int.from_bytes(body[start:first], "little")
        if start > len(body):
            raise _malformed("an element runs past the end: put each file after its 4-byte length")
        yield DeferredUpload(memoryview(body)[first:start].tobytes, start - first)


def _malformed(cause: str) -> OodgateError:
    return OodgateError(
        f"cannot read the request ({cause}): send one BYTES input of image files, "
        "in base64 or as binary data",
        status=400,
    )
