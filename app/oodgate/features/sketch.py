"""A few numbers that describe a picture's pixels, to find copies and blank frames by."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_SIDE, FREQUENCIES = 32, 16
# Each of the first columns holds 16 signs as a whole number, so that a sketch is plain float32.
SIGNS, COLOUR, CONTRAST = slice(0, 16), slice(16, 19), 19
WAVES = np.cos(
    np.outer(np.arange(FREQUENCIES), np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE
)
# Contrast is the standard deviation of the thumbnail's grey levels, from which noise is gone.
FLAT_CONTRAST = 4
BLANK_SHARE_OF_CLASS_CONTRAST = 0.1
BLACK, WHITE = 16, 240
# A class with this share of black or white frames is meant to have them.
MOST_STRAY_SHARE = 0.25

Sketches = NDArray[np.float32]


def sketch(thumbnail: Image.Image) -> Sketches:
    """Return (1, 20): the signs of the lowest cosine frequencies, the colour and the contrast."""
    pixels = np.asarray(thumbnail, np.float64)
    grey = pixels @ [0.299, 0.587, 0.114]
    signs = np.packbits(WAVES @ (grey - grey.mean()) @ WAVES.T > 1e-6).view("<u2")
    return np.array([[*signs, *pixels.mean(axis=(0, 1)), grey.std()]], np.float32)


def sign_bits(sketches: Sketches) -> NDArray[np.uint8]:
    """Return each sketch's 256 signs, packed into 32 bytes."""
    return np.ascontiguousarray(sketches[:, SIGNS].astype("<u2")).view(np.uint8)


def stray_blanks(sketches: Sketches) -> NDArray[np.bool_]:
    """Say which images of one class are blank frames, unless the class itself looks like that."""
    contrast, extreme = sketches[:, CONTRAST], _black_or_white(sketches)
    limit = min(FLAT_CONTRAST, BLANK_SHARE_OF_CLASS_CONTRAST * float(np.median(contrast)))
    return np.asarray(((contrast < limit) | extreme) & (extreme.mean() < MOST_STRAY_SHARE))


def is_blank_class(sketches: Sketches) -> bool:
    """Say whether a class consists of blank frames, such as one for an empty tray."""
    flat = np.median(sketches[:, CONTRAST]) < FLAT_CONTRAST / 4
    return bool(flat or _black_or_white(sketches).mean() >= MOST_STRAY_SHARE)


def _black_or_white(sketches: Sketches) -> NDArray[np.bool_]:
    colour = sketches[:, COLOUR]
    extreme = (colour.max(axis=1) < BLACK) | (colour.min(axis=1) > WHITE)
    return np.asarray(extreme & (sketches[:, CONTRAST] < FLAT_CONTRAST))
