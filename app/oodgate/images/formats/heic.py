"""HEIC, through an extra. libheif turns the picture, so its EXIF orientation is not applied."""

import numpy as np
from PIL import Image

from oodgate.errors import ImageError
from oodgate.images.colour import ColourCodes
from oodgate.images.depth import FULL_RANGE, Samples
from oodgate.images.formats.frame import PIXEL, Frame, profile_in

# Bytes a pixel for the planes, their RGB and libheif's turned copy.
DECODER_BYTES = 14


class HeicFrame(Frame):
    def __init__(self, data: bytes) -> None:
        try:
            from pillow_heif import open_heif
        except ImportError as error:
            raise ImageError(
                "a HEIC image needs an extra: pip install 'oodgate[heic]', or export it as JPEG",
                status=415,
            ) from error
        self._file = open_heif(data, convert_hdr_to_8bit=True, remove_stride=False)
        self.size, info = self._file.size, self._file.info
        self.colour_space = profile_in(info.get("icc_profile"))
        if not self.colour_space and (codes := info.get("nclx_profile")):
            primaries, transfer = codes["color_primaries"], codes["transfer_characteristics"]
            self.colour_space = ColourCodes(primaries, transfer)

    def memory(self) -> int:
        return self.area * (2 * PIXEL + DECODER_BYTES)

    def load(self) -> Image.Image | Samples:
        file = self._file
        pixels = file.data
        image = Image.frombytes(file.mode, file.size, pixels, "raw", file.mode, file.stride)
        # Only colour comes in 8 bits.
        return Samples.of(np.asarray(image), "L", FULL_RANGE) if image.mode == "I;16" else image
