"""WebP. Pillow treats each as an animation, which is slower and takes two canvases on opening."""

import io
import struct

from PIL import Image
from PIL.WebPImagePlugin import WebPImageFile

from oodgate.images.formats.frame import PIXEL, Frame, check_pieces, profile_in
from oodgate.images.orientation import exif_orientation
from oodgate.images.preprocessing import Size

FIRST_CHUNK = 12
FOURTEEN_BITS = 0x3FFF


class WebpFrame(Frame):
    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, _size(data)
        notes, start, count = {}, FIRST_CHUNK, 0
        while start + 8 <= len(data):
            check_pieces(count := count + 1)
            kind, length = struct.unpack_from("<4sI", data, start)
            if kind in (b"ANIM", b"EXIF", b"ICCP"):
                notes[kind] = data[start + 8 : start + 8 + length]
            start += 8 + length + length % 2
        self._animated = b"ANIM" in notes
        self.orientation = exif_orientation(notes.get(b"EXIF"))
        self.colour_space = profile_in(notes.get(b"ICCP"))

    def memory(self) -> int:
        return self.area * PIXEL * (6 if self._animated else 3) + len(self._data)

    def load(self) -> Image.Image:
        if self._animated:
            return WebPImageFile(io.BytesIO(self._data)).copy()
        from imagecodecs import webp_decode

        return Image.fromarray(webp_decode(self._data))


def _size(data: bytes) -> Size:
    def number(start: int, stop: int) -> int:
        return int.from_bytes(data[start:stop], "little")

    if data.startswith(b"VP8X", FIRST_CHUNK):
        return number(24, 27) + 1, number(27, 30) + 1
    if data.startswith(b"VP8L", FIRST_CHUNK):
        return (number(21, 23) & FOURTEEN_BITS) + 1, (number(22, 25) >> 6 & FOURTEEN_BITS) + 1
    return number(26, 28) & FOURTEEN_BITS, number(28, 30) & FOURTEEN_BITS
