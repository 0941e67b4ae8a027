"""The images in a request, whichever of the three forms it takes."""

import base64
import codecs
from collections.abc import AsyncGenerator
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from oodgate.errors import ImageError, OodgateError
from oodgate.service.settings import Settings


class ImageBody(BaseModel):
    image: str = Field(description="An image file in base64.")


class ImagesBody(BaseModel):
    images: list[str] = Field(description="Image files in base64.")


class _InMemoryParser(MultiPartParser):
    # Zero means never: users' images must not reach a temporary folder.
    spool_max_size = 0


def request_body_schema(*, batch: bool) -> dict[str, Any]:
    """OpenAPI for bodies that FastAPI does not parse itself."""
    file = {"type": "string", "format": "binary"}
    fields = {"files": {"type": "array", "items": file}} if batch else {"file": file}
    forms = {
        "multipart/form-data": {"type": "object", "properties": fields, "required": list(fields)},
        "application/json": (ImagesBody if batch else ImageBody).model_json_schema(),
        "application/octet-stream": file,
    }
    content = {media_type: {"schema": schema} for media_type, schema in forms.items()}
    return {"requestBody": {"required": True, "content": content}}


async def read_images(request: Request, settings: Settings, *, batch: bool) -> list[bytes | str]:
    """Files as bytes, or as base64 text for `to_bytes`, so that a bad one fails alone."""
    chunks = _limited_chunks(request, settings.max_body_bytes)
    images: list[bytes | str]
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        images = [*await _files(request, chunks, settings, batch=batch)]
    else:
        body = b"".join([chunk async for chunk in chunks]).removeprefix(codecs.BOM_UTF8)
        # No image format starts with a brace, and clients often send the wrong Content-Type.
        is_json = body[:64].lstrip().startswith((b"{", b"["))
        images = [*_base64_texts(body, batch=batch)] if is_json else [body]
    if not any(images):
        raise ImageError(
            "the request holds no image: send one as the body, as a multipart file or in JSON",
            status=400,
        )
    if len(images) > 1 and not batch:
        raise OodgateError("/classify takes one image: send several to /classify/batch", status=400)
    if len(images) > settings.max_batch_images:
        raise OodgateError(
            f"a batch holds at most {settings.max_batch_images} images: split it", status=413
        )
    return images


def to_bytes(image: bytes | str) -> bytes:
    if isinstance(image, bytes):
        return image
    text = image.partition(",")[2] if image.startswith("data:") else image
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise ImageError("the image is not valid base64: encode the file's bytes") from error


async def _limited_chunks(request: Request, limit: int) -> AsyncGenerator[bytes]:
    too_large = f"the request is over {limit} bytes: send smaller or fewer images"
    if int(request.headers.get("content-length", 0)) > limit:
        raise OodgateError(too_large, status=413)
    received = 0
    try:
        async for chunk in request.stream():
            received += len(chunk)
            if received > limit:
                raise OodgateError(too_large, status=413)
            yield chunk
    except ClientDisconnect as error:
        raise OodgateError("the upload broke off: send it again", status=400) from error


async def _files(
    request: Request, chunks: AsyncGenerator[bytes], settings: Settings, *, batch: bool
) -> list[bytes]:
    # Well over the batch limit, so that a large batch gets that limit's own message.
    parser = _InMemoryParser(request.headers, chunks, max_files=16 * settings.max_batch_images)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise OodgateError(f"cannot read the form: {error.message}", status=400) from error
    try:
        texts = [name for name, part in form.multi_items() if isinstance(part, str)]
        # Skipping such a part would shift a batch's results onto other images.
        if texts and (batch or len(texts) == len(form.multi_items())):
            raise OodgateError(
                f"the form's part {texts[0]!r} has no file name: send each image as a file",
                status=400,
            )
        return [part.file.read() for _, part in form.multi_items() if isinstance(part, UploadFile)]
    finally:
        await form.close()


def _base64_texts(body: bytes, *, batch: bool) -> list[str]:
    try:
        if batch:
            return ImagesBody.model_validate_json(body).images
        return [ImageBody.model_validate_json(body).image]
    except ValidationError as error:
        raise OodgateError(
            'the JSON must be {"image": "<base64>"} for /classify, '
            'or {"images": ["<base64>", ...]} for /classify/batch'
        ) from error
