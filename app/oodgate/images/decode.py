"""The one path from an image to the pixels that a backbone sees."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from oodgate.errors import ImageError
from oodgate.images.colour import to_opaque, to_srgb
from oodgate.images.depth import Samples
from oodgate.images.formats.frame import PIXEL, Frame
from oodgate.images.limits import process_budget
from oodgate.images.opening import opened
from oodgate.images.orientation import turned, upright
from oodgate.images.preprocessing import Preprocessing, Size, WhiteLevel
from oodgate.images.sources import ImageSource, read_file, read_source

__all__ = ["DECODER_VERSION", "ImageSource", "Pixels", "decode", "open_upright", "read_file"]

Pixels: TypeAlias = NDArray[np.uint8]
Target: TypeAlias = Callable[[Size], Size]
Resize: TypeAlias = Callable[[Image.Image, Size], Image.Image]

# Raise it whenever the same file would give other pixels: cached features are keyed on it.
DECODER_VERSION = 2
# Shrinking stops at twice the target size, because going further changes the features.
DRAFT_MARGIN = 2
# Halving a decoded image saves too little time to be worth differing from timm's pixels.
LEAST_REDUCTION = 4


def decode(source: ImageSource, preprocessing: Preprocessing) -> Pixels:
    """Return upright sRGB pixels of shape (height, width, 3), resized and cropped."""
    level = preprocessing.white_level
    small = _scaled(source, level, preprocessing.resized_size, preprocessing.resize)
    return np.asarray(preprocessing.pad(small))


def decode_with_thumbnail(
    source: ImageSource, preprocessing: Preprocessing, side: int
) -> tuple[Pixels, Image.Image]:
    """Return what `decode` does, and the whole uncropped picture squashed to a small square."""
    thumbnails = []

    def resize(image: Image.Image, size: Size) -> Image.Image:
        thumbnails.append(image.resize((side, side), reducing_gap=3).convert("RGB"))
        return preprocessing.resize(image, size)

    small = _scaled(source, preprocessing.white_level, preprocessing.resized_size, resize)
    return np.asarray(preprocessing.pad(small)), thumbnails[0]


def open_upright(
    source: ImageSource, preprocessing: Preprocessing, side: int, by: Callable[[Size], int] = max
) -> Image.Image:
    """Return the whole upright sRGB picture, with its longer side, or `by`, at most `side`."""

    def within(size: Size) -> Size:
        scale = min(1, side / by(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    return _scaled(source, preprocessing.white_level, within, Image.Image.resize)


def _scaled(
    source: ImageSource, level: WhiteLevel | None, target: Target, resize: Resize
) -> Image.Image:
    try:
        return _render(read_source(source), level, target, resize)
    except ImageError as error:
        # A batch keeps its errors, and the traceback of this one would keep the decoded pixels.
        refusal = ImageError(str(error), status=error.status)
    raise refusal


def _render(
    content: bytes | Image.Image, level: WhiteLevel | None, target: Target, resize: Resize
) -> Image.Image:
    with opened(content) as frame:
        size = target(turned(frame.size, frame.orientation))
        least = turned((DRAFT_MARGIN * size[0], DRAFT_MARGIN * size[1]), frame.orientation)
        frame.draft(least)
        # Resizing scales one side first, which for a long strip makes the largest image of all.
        halfway = PIXEL * max(frame.size) * min(size)
        held = len(content) if isinstance(content, bytes) else 0
        with process_budget().reserve(frame.memory() + halfway + held):
            small = resize(upright(_reduced(_opaque(frame, level), least), frame.orientation), size)
            # The profile comes last: it costs far less on the small image.
            srgb = to_srgb(small, frame.colour_space)
    # Left there, the file's tags would turn or tint the picture again when it is saved or decoded.
    srgb.info.clear()
    return srgb


def _opaque(frame: Frame, level: WhiteLevel | None) -> Image.Image:
    image = frame.load()
    if isinstance(image, Samples):
        image = image.to_eight_bits(level)
    return to_opaque(image)


def _reduced(image: Image.Image, least: Size) -> Image.Image:
    """Shrink a large image by a power of two, as a JPEG decoder would, but not below `least`."""
    spare = min(image.width // least[0], image.height // least[1])
    return image.reduce(1 << (spare.bit_length() - 1)) if spare >= LEAST_REDUCTION else image
