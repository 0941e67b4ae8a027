"""Finding the images in a raw, multipart or JSON body."""

import codecs
from contextlib import closing
from functools import partial
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from oodgate.errors import ImageError, OodgateError
from oodgate.service.uploads.body import RequestBody
from oodgate.service.uploads.encoded import Upload, from_base64, parse_json
from oodgate.service.uploads.form import MultipartForm


class ImageBody(BaseModel):
    image: str = Field(description="An image file in base64.")


class ImagesBody(BaseModel):
    images: list[str] = Field(description="Image files in base64.")


class _JsonBody(BaseModel):
    image: str | None = None
    images: list[str] | None = None
    tpr: Any = None


def request_body_schema(*, batch: bool) -> dict[str, Any]:
    """Describe the three forms for OpenAPI, since FastAPI does not parse these bodies itself."""
    file = {"type": "string", "format": "binary"}
    fields = {"files": {"type": "array", "items": file}} if batch else {"file": file}
    forms = {
        "multipart/form-data": {"type": "object", "properties": fields, "required": list(fields)},
        "application/json": (ImagesBody if batch else ImageBody).model_json_schema(),
        "application/octet-stream": file,
    }
    content = {media_type: {"schema": schema} for media_type, schema in forms.items()}
    return {"requestBody": {"required": True, "content": content}}


async def read_images(
    body: RequestBody, content_type: str, max_images: int, *, batch: bool
) -> list[Upload]:
    """Return at least one image. Base64 is decoded later, so that a bad string fails alone."""
    check = partial(check_count, max_images=max_images, batch=batch)
    images: list[Upload]
    if content_type.lower().startswith("multipart/form-data"):
        with closing(MultipartForm(content_type, check)) as form:
            await body.read_into(form.write)
        images = [*_files(form, batch=batch)]
    else:
        images = _raw_or_json(await body.read(), max_images)
    if not images:
        message = "the request holds no image: send one as the body, as a multipart file or in JSON"
        raise ImageError(message, status=400)
    check(len(images))
    return images


def check_count(count: int, *, max_images: int, batch: bool) -> None:
    if count > 1 and not batch:
        raise OodgateError("/classify takes one image: send several to /classify/batch", status=400)
    if count > max_images:
        raise OodgateError(f"a batch holds at most {max_images} images: split it", status=413)


def _files(form: MultipartForm, *, batch: bool) -> list[bytes]:
    form.check_complete()
    if "tpr" in form.text_names:
        raise _misplaced_tpr()
    # Skipping such a part would shift a batch's results onto other images.
    if form.text_names and (batch or not form.files):
        raise OodgateError(
            f"the form's part {form.text_names[0]!r} is text with no file name: "
            "send each image as a file, as in curl -F file=@a.jpg",
            status=400,
        )
    return form.files


def _raw_or_json(data: bytes, max_images: int) -> list[Upload]:
    # No image format starts with a brace, and clients often send the wrong Content-Type.
    if not data[:64].removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return [data] if data else []
    try:
        parsed = parse_json(_JsonBody, data, max_images)
    except ValidationError:
        parsed = _JsonBody()
    if (parsed.image is None) == (parsed.images is None):
        raise OodgateError(
            'the JSON must be {"image": "<base64>"} for /classify, '
            'or {"images": ["<base64>", ...]} for /classify/batch'
        )
    if parsed.tpr is not None:
        raise _misplaced_tpr()
    texts = (parsed.images or []) if parsed.image is None else [parsed.image]
    return [from_base64(text) for text in texts]


def _misplaced_tpr() -> OodgateError:
    return OodgateError("tpr is not read from the body: put it in the address, as ?tpr=0.99")
