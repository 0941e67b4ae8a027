"""Parsing JSON bodies, and decoding the base64 images in them."""

import binascii
import codecs
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

from pydantic import BaseModel

from oodgate.errors import ImageError, OodgateError

Model = TypeVar("Model", bound=BaseModel)

# Base64 is decoded in slices of this size, so that the event loop's thread can run in between.
SLICE = 2**18
WHITESPACE = b" \t\r\n"
EXTRA_VALUES = 1024


@dataclass(frozen=True, slots=True)
class DeferredUpload:
    """An uploaded file whose bytes are decoded or copied later, on a decoder's thread."""

    # This is not named `read`, or the pipeline would take the object for an open file.
    load: Callable[[], bytes]
    size: int

    def __call__(self) -> bytes:
        return self.load()

    def __len__(self) -> int:
        return self.size


Upload: TypeAlias = bytes | DeferredUpload


def parse_json(model: type[Model], text: bytes, max_images: int) -> Model:
    """Parse a body, or raise pydantic's ValidationError if it does not fit the model."""
    # Commas are counted first: once parsed, many tiny values take far more memory than their text.
    position = -1
    for _ in range(2 * max_images + EXTRA_VALUES):
        if (position := text.find(b",", position + 1)) < 0:
            return model.model_validate_json(text.removeprefix(codecs.BOM_UTF8))
    raise OodgateError(
        f"the JSON holds too many values: send at most {max_images} images, "
        "each as one base64 string of its file",
        status=413,
    )


def from_base64(text: str) -> DeferredUpload:
    """Wrap base64 text, which may have a `data:` prefix and line breaks."""
    return DeferredUpload(partial(_decode, text), len(text))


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
