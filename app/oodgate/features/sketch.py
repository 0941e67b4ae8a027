"""A few numbers that describe a picture's pixels, to find copies and blank frames by."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from oodgate.images.tone import COLOUR, CONTRAST, FLAT_CONTRAST, GREY, Tones

THUMBNAIL_SIDE, FREQUENCIES = 32, 16
# Each of the first columns holds 16 signs as a whole number, so that a sketch is plain float32.
# The rest are the image's tone.
SIGNS, TONE = slice(0, 16), slice(16, 20)
WAVES = np.cos(
    np.outer(np.arange(FREQUENCIES), np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE
)
BLANK_SHARE_OF_CLASS_CONTRAST = 0.1
BLACK, WHITE = 16, 240
# A class with over this share of black or white frames is meant to have them.
MOST_STRAY_SHARE = 0.5

Sketches = NDArray[np.float32]


def sketch(thumbnail: Image.Image) -> Sketches:
    """Return (1, 16): the signs of the thumbnail's lowest cosine frequencies."""
    grey = np.asarray(thumbnail, np.float64) @ GREY
    signs = np.packbits(WAVES @ (grey - grey.mean()) @ WAVES.T > 1e-6).view("<u2")
    return signs[None].astype(np.float32)


def sign_bits(sketches: Sketches) -> NDArray[np.uint8]:
    """Return each sketch's 256 signs, packed into 32 bytes."""
    return np.ascontiguousarray(sketches[:, SIGNS].astype("<u2")).view(np.uint8)


def stray_blanks(tones: Tones) -> NDArray[np.bool_]:
    """Say which images of one class are blank frames, unless the class itself looks like that."""
    contrast, extreme = tones[:, CONTRAST], _black_or_white(tones)
    limit = min(FLAT_CONTRAST, BLANK_SHARE_OF_CLASS_CONTRAST * float(np.median(contrast)))
    return np.asarray(((contrast < limit) | extreme) & (extreme.mean() <= MOST_STRAY_SHARE))


def _black_or_white(tones: Tones) -> NDArray[np.bool_]:
    colour = tones[:, COLOUR]
    extreme = (colour.max(axis=1) < BLACK) | (colour.min(axis=1) > WHITE)
    return np.asarray(extreme & (tones[:, CONTRAST] < FLAT_CONTRAST))
