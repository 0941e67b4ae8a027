"""WebP. Pillow reads each as an animation, which takes half as long again and thrice the memory."""

import io

from PIL import Image
from PIL.WebPImagePlugin import WebPImageFile

from oodgate.vision.depth import Samples
from oodgate.vision.formats.frame import PIXEL, PillowFrame

ANIMATED = 0x02


class WebpFrame(PillowFrame):
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._animated = data[12:16] == b"VP8X" and bool(data[20] & ANIMATED)
        super().__init__(WebPImageFile(io.BytesIO(data)), (3 if self._animated else 1) * PIXEL)

    def memory(self) -> int:
        return super().memory() + len(self._data)

    def load(self) -> Image.Image | Samples:
        if self._animated:
            return super().load()
        from imagecodecs import webp_decode

        return Image.fromarray(webp_decode(self._data))
