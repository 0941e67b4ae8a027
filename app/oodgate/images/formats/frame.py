"""What the readers share. A frame knows its size and cost before its pixels are decoded."""

import io
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from oodgate.errors import ImageError
from oodgate.images.colour import ColourSpace
from oodgate.images.depth import Samples
from oodgate.images.orientation import exif_orientation
from oodgate.images.preprocessing import Size, WhiteLevel

# The bytes in which Pillow holds a pixel of any colour image.
PIXEL = 4
# Pillow walks a file's markers, chunks and runs in Python, at about a microsecond each.
MOST_PIECES = 2_000_000


class Frame(ABC):
    size: Size
    orientation = 1
    colour_space: ColourSpace | None = None
    # Whether `load` gives Samples.
    deep = False

    @abstractmethod
    def memory(self) -> int:
        """Estimate the peak memory in bytes, from decoding to the upright opaque picture."""

    @abstractmethod
    def load(self) -> Image.Image | Samples: ...

    def draft(self, least: Size) -> None:  # noqa: B027
        """Let `load` give a smaller picture, down to `least`, where that saves work."""

    @property
    def area(self) -> int:
        return self.size[0] * self.size[1]


class PillowFrame(Frame):
    """A frame that Pillow decodes, with `decoder_bytes` of working memory for each pixel."""

    stated_level: WhiteLevel | None = None

    def __init__(self, image: Image.Image, decoder_bytes: int = 0) -> None:
        self.image, self.size = image, image.size
        self.deep = image.mode[0] in "IF"
        self.orientation = exif_orientation(image.info.get("exif"))
        self.colour_space = profile_in(image.info.get("icc_profile"))
        self._decoder_bytes = decoder_bytes

    def memory(self) -> int:
        image = self.image
        if self.deep:
            own = 2 * PIXEL + samples_memory(1, 2 if image.mode.startswith("I;16") else 4)
        elif image.has_transparency_data:
            own = 3 * PIXEL
        else:
            # The image, a conversion where it needs one, and the turned copy.
            own = {"1": 3, "L": 2, "P": 9, "RGB": 8, "CMYK": 8}.get(image.mode, 3 * PIXEL)
        return image.width * image.height * (own + self._decoder_bytes)

    def load(self) -> Image.Image | Samples:
        self.image.load()
        if self.deep:
            return Samples.of(np.asarray(self.image), "L", self.stated_level)
        return self.image


class Stream(io.BytesIO):
    """A file in memory that limits how often Pillow reads it, and reports a missing end."""

    _reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        check_pieces(self._reads)
        chunk = super().read(size)
        # A host program may have told Pillow to fill in what is missing.
        if not chunk and ImageFile.LOAD_TRUNCATED_IMAGES and self.tell() >= len(self.getvalue()):
            raise OSError("image file is truncated")
        return chunk


def check_pieces(count: int) -> None:
    if count > MOST_PIECES:
        raise ImageError(
            "the image file is made of too many tiny pieces: save it again as JPEG or PNG",
            status=413,
        )


def samples_memory(bands: int, item_size: int) -> int:
    """Estimate the bytes a pixel that it takes to turn deep samples into an 8-bit picture."""
    array = bands * (2 if item_size == 2 else 3 * max(item_size, 4))
    return array + bands + 3 * PIXEL


def profile_in(tag: Any) -> bytes | None:
    return tag if isinstance(tag, bytes) and tag else None
