"""The one path from an image to the pixels that a backbone sees."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from oodgate.vision.colour import to_opaque, to_srgb
from oodgate.vision.depth import Samples
from oodgate.vision.frame import COPY, Loaded
from oodgate.vision.opening import opened, room_for
from oodgate.vision.preprocessing import Preprocessing, Size
from oodgate.vision.readers import JpegFrame
from oodgate.vision.sources import ImageSource, read_file, read_source

__all__ = ["DECODER_VERSION", "ImageSource", "Pixels", "decode", "open_upright", "read_file"]

Pixels: TypeAlias = NDArray[np.uint8]
Target: TypeAlias = Callable[[Size], Size]
Resize: TypeAlias = Callable[[Image.Image, Size], Image.Image]

# Raise it whenever the same file would give other pixels: cached features are keyed on it.
DECODER_VERSION = 1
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


def decode(source: ImageSource, preprocessing: Preprocessing) -> Pixels:
    """Upright sRGB pixels of shape (height, width, 3), resized and cropped."""
    small = _scaled(source, preprocessing, preprocessing.resized_size, preprocessing.resize)
    return np.asarray(preprocessing.pad(small))


def open_upright(
    source: ImageSource, preprocessing: Preprocessing, longest_side: int
) -> Image.Image:
    """The whole upright sRGB picture, scaled down to at most `longest_side`."""

    def within(size: Size) -> Size:
        scale = min(1, longest_side / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    return _scaled(source, preprocessing, within, Image.Image.resize)


def _scaled(
    source: ImageSource, preprocessing: Preprocessing, target: Target, resize: Resize
) -> Image.Image:
    content = read_source(source)
    with opened(content) as frame:
        if isinstance(frame, JpegFrame):
            width, height = target(_turned(frame.size, frame.orientation))
            least = DRAFT_MARGIN * width, DRAFT_MARGIN * height
            frame.reduce_to(_turned(least, frame.orientation))
        # Resizing scales one side first, which for a long strip makes the largest image of all.
        halfway = COPY * max(frame.size) * min(target(frame.size))
        with room_for(frame, halfway + (len(content) if isinstance(content, bytes) else 0)):
            return _render(frame.load(), preprocessing, target, resize)


def _render(
    loaded: Loaded, preprocessing: Preprocessing, target: Target, resize: Resize
) -> Image.Image:
    image = loaded.pixels
    if isinstance(image, Samples):
        image = image.to_eight_bits(preprocessing.white_level)
    image = to_opaque(image)
    if loaded.orientation in UPRIGHT:
        image = image.transpose(UPRIGHT[loaded.orientation])
    small = resize(image, target(_turned(loaded.size, loaded.orientation)))
    # The profile comes last: it costs far less on the small image.
    srgb = to_srgb(small, loaded.profile)
    # Left there, the file's tags would turn or tint the picture again when it is saved or decoded.
    srgb.info.clear()
    return srgb


def _turned(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation in SIDEWAYS else size
