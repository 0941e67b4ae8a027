"""The images in a request, whichever of the three forms it takes."""

import codecs
import io
from contextlib import closing
from functools import partial
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from oodgate.errors import ImageError, OodgateError
from oodgate.service.scheduler import Upload
from oodgate.service.uploads.body import Body
from oodgate.service.uploads.encoded import from_base64, parse_json
from oodgate.service.uploads.form import Form


class ImageBody(BaseModel):
    image: str = Field(description="An image file in base64.")


class ImagesBody(BaseModel):
    images: list[str] = Field(description="Image files in base64.")


class _EitherBody(BaseModel):
    image: str | None = None
    images: list[str] | None = None
    tpr: Any = None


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


async def read_images(body: Body, content_type: str, most: int, *, batch: bool) -> list[Upload]:
    """Base64 is left to a decoder's thread, where a bad one fails alone."""
    check = partial(check_count, most=most, batch=batch)
    images: list[Upload]
    if content_type.lower().startswith("multipart/form-data"):
        with closing(Form(content_type, check)) as form:
            await body.read_into(form.write)
        images = [*_files(form, batch=batch)]
    else:
        images = _raw_or_json(await read_whole(body), most)
    check(len(images))
    return images


async def read_whole(body: Body) -> bytes:
    whole = io.BytesIO()
    await body.read_into(whole.write)
    return whole.getvalue()


def check_count(count: int, *, most: int, batch: bool) -> None:
    if count > 1 and not batch:
        raise OodgateError("/classify takes one image: send several to /classify/batch", status=400)
    if count > most:
        raise OodgateError(f"a batch holds at most {most} images: split it", status=413)


def no_image() -> ImageError:
    message = "the request holds no image: send one as the body, as a multipart file or in JSON"
    return ImageError(message, status=400)


def _files(form: Form, *, batch: bool) -> list[bytes]:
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


def _raw_or_json(data: bytes, most: int) -> list[Upload]:
    # No image format starts with a brace, and clients often send the wrong Content-Type.
    if not data[:64].removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return [data] if data else []
    try:
        parsed = parse_json(_EitherBody, data, most)
    except ValidationError:
        parsed = _EitherBody()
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
