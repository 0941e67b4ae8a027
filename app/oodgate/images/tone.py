"""An image's mean colour and contrast, which tell a blank frame from a picture."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Each row holds an image's mean red, green and blue, and then its contrast.
Tones: TypeAlias = NDArray[np.float32]
COLOUR, CONTRAST = slice(0, 3), 3
GREY = np.array([0.299, 0.587, 0.114], np.float32)
# Contrast is the standard deviation of grey levels over about this many blocks a side, in which a
# sensor's noise has averaged out.
BLOCKS = 32
FLAT_CONTRAST = 4


def tone(pixels: NDArray[np.uint8]) -> Tones:
    """Return the tone of (height, width, 3) pixels, with shape (1, 4)."""
    small = Image.fromarray(pixels).reduce(max(1, min(pixels.shape[:2]) // BLOCKS))
    bands = np.asarray(small).reshape(-1, 3).T.astype(np.float32, order="C")
    grey = (bands * GREY[:, None]).sum(axis=0)
    return np.append(bands.mean(axis=1), grey.std())[None]
