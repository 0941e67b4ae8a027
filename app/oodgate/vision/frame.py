"""An image whose header is read and whose pixels are not, so that its cost can be judged."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from oodgate.vision.colour_codes import ColourCodes
from oodgate.vision.depth import FULL_RANGE, Samples
from oodgate.vision.preprocessing import Size, WhiteLevel

# Bytes a pixel. Pillow holds any colour image in four, and laying one on white takes three more.
COPY = 4
COMPOSITING = 3 * COPY


@dataclass(frozen=True, eq=False)
class Loaded:
    """`size` is that of the stored picture, also where `pixels` were decoded smaller."""

    pixels: Image.Image | Samples
    size: Size
    orientation: int
    profile: bytes | ColourCodes | None


class Frame(ABC):
    size: Size
    # Whether the samples have more than 8 bits.
    deep = False

    @abstractmethod
    def memory(self) -> int:
        """The most bytes in use at once, from decoding to the upright opaque picture."""

    @abstractmethod
    def load(self) -> Loaded: ...

    @property
    def area(self) -> int:
        return self.size[0] * self.size[1]


class PillowFrame(Frame):
    """`decoder_bytes` is what the format's decoder holds for each pixel, beside the image."""

    def __init__(self, image: Image.Image, decoder_bytes: int = 0) -> None:
        self.image, self.size = image, image.size
        self.deep = image.mode[0] in "IF"
        self._decoder_bytes = decoder_bytes

    def memory(self) -> int:
        image = self.image
        if self.deep:
            own = 2 * COPY + samples_memory(1, 2 if image.mode.startswith("I;16") else 4)
        elif image.has_transparency_data:
            own = COPY + COMPOSITING
        else:
            # The image, a conversion where it needs one, and the turned copy.
            own = {"1": 3, "L": 2, "P": 9, "RGB": 8, "CMYK": 8}.get(image.mode, 3 * COPY)
        return image.width * image.height * (own + self._decoder_bytes)

    def load(self) -> Loaded:
        image = self.image
        # First, because loading turns a TIFF upright, and finds the EXIF at the end of a PNG.
        image.load()
        pixels = self.samples() if self.deep else image
        return Loaded(pixels, image.size, exif_orientation(image), profile_in(image.info))

    def stated_level(self) -> WhiteLevel | None:
        """A colour profile describes the full range."""
        return FULL_RANGE if profile_in(self.image.info) else None

    def samples(self) -> Samples:
        grey = Samples.of(np.asarray(self.image), "L", self.stated_level())
        if "transparency" not in self.image.info:
            return grey
        alpha = (grey.values != self.image.info["transparency"]) * np.uint16(FULL_RANGE)
        return Samples(np.dstack([grey.values, alpha]), "LA", grey.stated_level)


def samples_memory(bands: int, item_size: int) -> int:
    """Bytes a pixel for an array of deep samples on its way to an opaque 8-bit picture."""
    array = bands * (2 if item_size == 2 else 3 * max(item_size, 4))
    return array + bands + COPY + (COMPOSITING if bands % 2 == 0 else COPY)


def exif_orientation(image: Image.Image) -> int:
    try:
        # Not the method of a PNG, which would decode the pixels.
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    except Exception:  # Broken EXIF must not fail a good picture.
        return 1


def profile_in(info: dict[Any, Any]) -> bytes | ColourCodes | None:
    if isinstance(profile := info.get("icc_profile"), bytes) and profile:
        return profile
    if codes := info.get("nclx_profile"):
        return ColourCodes(codes["color_primaries"], codes["transfer_characteristics"])
    return None
