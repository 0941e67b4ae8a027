"""The one path from an image to the pixels that a backbone sees."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from oodgate.errors import ImageError, first_line
from oodgate.vision.colour import to_opaque, to_srgb
from oodgate.vision.preprocessing import Preprocessing, Size

ImageSource: TypeAlias = bytes | str | os.PathLike[str] | Image.Image
Pixels: TypeAlias = NDArray[np.uint8]
Target: TypeAlias = Callable[[Size], Size]
Resize: TypeAlias = Callable[[Image.Image, Size], Image.Image]

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")
# At the bare target size, a reduced-scale JPEG visibly changes the features.
DRAFT_MARGIN = 2
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise ImageError(f"cannot read the file: {error.strerror}") from error


def decode(source: ImageSource, preprocessing: Preprocessing) -> Pixels:
    """Upright sRGB pixels of shape (height, width, 3), resized and cropped."""
    small = _scaled(source, preprocessing.resized_size, preprocessing.resize)
    return np.asarray(preprocessing.pad(small))


def open_upright(
    source: ImageSource, preprocessing: Preprocessing, longest_side: int
) -> Image.Image:
    """The whole upright sRGB picture, scaled down to at most `longest_side`."""

    def within(size: Size) -> Size:
        scale = min(1, longest_side / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    return _scaled(source, within, Image.Image.resize)


def _scaled(source: ImageSource, target: Target, resize: Resize) -> Image.Image:
    if not isinstance(source, bytes | Image.Image):
        source = read_file(source)
    if source == b"":
        raise ImageError("the image is empty: send the file's bytes", status=400)
    try:
        if isinstance(source, Image.Image):
            # Drafting would shrink the caller's own image.
            return _render(source, target, resize, draft=False)
        with Image.open(io.BytesIO(source), formats=FORMATS) as image:
            return _render(image, target, resize, draft=image.format in ("JPEG", "MPO"))
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        formats = ", ".join(FORMATS)
        raise ImageError(f"not a readable image: use one of {formats}", status=415) from error
    except Image.DecompressionBombError as error:
        raise ImageError("the image has too many pixels: scale it down", status=413) from error
    except Exception as error:  # Pillow's decoders raise many types on bad data.
        raise ImageError(f"the image is damaged ({first_line(error)}): save it again") from error


def _render(image: Image.Image, target: Target, resize: Resize, *, draft: bool) -> Image.Image:
    if not draft:
        # Loading turns a TIFF upright and drops its tag, so it must precede reading the tag.
        image.load()
    orientation = _orientation(image)
    sideways = orientation in SIDEWAYS
    size = target(image.size[::-1] if sideways else image.size)
    if draft:
        least = DRAFT_MARGIN * size[0], DRAFT_MARGIN * size[1]
        image.draft(None, least[::-1] if sideways else least)
    opaque = to_opaque(image)
    upright = opaque.transpose(UPRIGHT[orientation]) if orientation in UPRIGHT else opaque
    # The profile comes last: it costs far less on the small image.
    return to_srgb(resize(upright, size), image.info.get("icc_profile"))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken EXIF must not fail a good picture.
        return 1
