"""Images inside JSON."""

import binascii
import codecs
import io
from functools import partial
from typing import TypeVar

from pydantic import BaseModel

from oodgate.errors import ImageError, OodgateError
from oodgate.service.scheduler import Deferred

Model = TypeVar("Model", bound=BaseModel)

# Other threads, the event loop's among them, get their turn between slices.
SLICE = 2**18
WHITESPACE = b" \t\r\n"
EXTRA_VALUES = 1024


def parse_json(model: type[Model], text: bytes, most_images: int) -> Model:
    """Raises pydantic's ValidationError."""
    # Parsed, a long list of tiny values takes many times the memory of its text.
    position = -1
    for _ in range(2 * most_images + EXTRA_VALUES):
        if (position := text.find(b",", position + 1)) < 0:
            return model.model_validate_json(text.removeprefix(codecs.BOM_UTF8))
    raise OodgateError(
        f"the JSON holds too many values: send at most {most_images} images, "
        "each as one base64 string of its file",
        status=413,
    )


def from_base64(text: str) -> Deferred:
    """Takes a `data:` prefix and line breaks."""
    return Deferred(partial(_decode, text), len(text))


def _decode(text: str) -> bytes:
    if text.startswith(("http://", "https://", "file://")):
        raise ImageError("the service fetches no URL: send the file's bytes in base64")
    first = text.find(",") + 1 if text.startswith("data:") else 0
    file, rest = io.BytesIO(), b""
    try:
        for start in range(first, len(text), SLICE):
            piece = rest + text[start : start + SLICE].encode("ascii").translate(None, WHITESPACE)
            whole = len(piece) - len(piece) % 4
            file.write(binascii.a2b_base64(piece[:whole], strict_mode=True))
            rest = piece[whole:]
        file.write(binascii.a2b_base64(rest, strict_mode=True))
    except ValueError as error:
        raise ImageError("the image is not valid base64: encode the file's bytes") from error
    return file.getvalue()
