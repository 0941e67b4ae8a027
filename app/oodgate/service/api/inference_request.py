"""An Open Inference Protocol request: JSON, which binary data may follow."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from oodgate.errors import OodgateError
from oodgate.service.scheduler import Deferred, Upload
from oodgate.service.uploads.encoded import from_base64, parse_json
from oodgate.service.uploads.images import check_count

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
    """The only input, so its name is not checked."""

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


def request_schema() -> dict[str, Any]:
    image = {"name": INPUT, "datatype": "BYTES", "shape": [1], "data": ["<base64>"]}
    schema = {
        "type": "object",
        "required": ["inputs"],
        "properties": {"inputs": {"type": "array", "items": {"type": "object"}}},
    }
    content = {"application/json": {"schema": schema, "example": {"inputs": [image]}}}
    return {"requestBody": {"required": True, "content": content}}


def parse_request(
    body: bytes, json_length: str | None, most: int
) -> tuple[InferRequest, list[Upload]]:
    try:
        split = len(body) if json_length is None else int(json_length)
    except ValueError:
        split = -1
    if not 0 <= split <= len(body):
        raise _malformed("Inference-Header-Content-Length is not the length of its JSON")
    try:
        request = parse_json(InferRequest, body[:split], most)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(map(str, problem["loc"])) or "the JSON"
        raise _malformed(f"{where}: {problem['msg']}") from None
    if not OUTPUTS.keys() >= set(request.output_names()):
        raise OodgateError(f"there is no such output: choose from {', '.join(OUTPUTS)}", status=400)
    (tensor,) = request.inputs
    if (tensor.parameters.binary_data_size or 0) != len(body) - split:
        raise _malformed("binary_data_size is not the length of what follows the JSON")
    images: list[Upload] = [*islice(_binary_elements(body, split), most + 1)]
    for row in tensor.data:
        images += [from_base64(text) for text in ([row] if isinstance(row, str) else row)]
    check_count(len(images), most=most, batch=True)
    if not images or len(images) != math.prod(tensor.shape):
        raise _malformed(f"the shape is {tensor.shape}, and the input holds {len(images)} images")
    return request, images


def _binary_elements(body: bytes, start: int) -> Iterator[Upload]:
    """Each follows its length. Views, so that no copy is made before an image's turn."""
    while start < len(body):
        first = start + LENGTH_BYTES
        start = first + int.from_bytes(body[start:first], "little")
        if start > len(body):
            raise _malformed("an element runs past the end: put each file after its 4-byte length")
        yield Deferred(memoryview(body)[first:start].tobytes, start - first)


def _malformed(cause: str) -> OodgateError:
    return OodgateError(
        f"cannot read the request ({cause}): send one BYTES input of image files, "
        "in base64 or as binary data",
        status=400,
    )
