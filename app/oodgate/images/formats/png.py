"""PNG, without the chunks that are not the picture: Pillow fails on long or damaged notes."""

import struct
import zlib
from collections.abc import Iterator

from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from oodgate.images.colour import ColourCodes
from oodgate.images.depth import Samples
from oodgate.images.formats.frame import PillowFrame, Stream, check_pieces, samples_memory
from oodgate.images.orientation import exif_orientation

SIGNATURE_LENGTH = 8
BIT_DEPTH = slice(24, 25)
PICTURE = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
LONGEST_PROFILE = 2**24
FULL_RANGE_RGB = b"\0\1"


def is_deep_png(head: bytes) -> bool:
    return head[BIT_DEPTH] == bytes([16])


class PngFrame(PillowFrame):
    def __init__(self, data: bytes) -> None:
        picture, notes = [memoryview(data)[:SIGNATURE_LENGTH]], {}
        for kind, chunk in _chunks(data):
            if kind in PICTURE:
                picture.append(chunk)
            elif kind in (b"eXIf", b"iCCP", b"cICP"):
                notes[kind] = bytes(chunk[8:-4])
        self._data = b"".join(picture)
        super().__init__(PngImageFile(Stream(self._data)))
        self.deep = is_deep_png(self._data)
        self.orientation = exif_orientation(notes.get(b"eXIf"))
        self.colour_space = _profile(notes.get(b"iCCP", b""))
        if len(cicp := notes.get(b"cICP", b"")) == 4:
            codes = ColourCodes(*cicp[:2])
            # The specification ranks cICP above iCCP, where the decoder understands it.
            if not self.colour_space or (codes.understood and cicp[2:] == FULL_RANGE_RGB):
                self.colour_space = codes

    def memory(self) -> int:
        bands = len(self.image.getbands()) + ("transparency" in self.image.info)
        pixels = self.area * samples_memory(bands, 2) if self.deep else super().memory()
        return pixels + len(self._data)

    def load(self) -> Image.Image | Samples:
        if not self.deep:
            return super().load()
        # Pillow keeps only the high byte of colour.
        from imagecodecs import png_decode

        values = png_decode(self._data).reshape(self.size[1], self.size[0], -1)
        return Samples(values, ("L", "LA", "RGB", "RGBA")[values.shape[2] - 1])


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    view, start, count, kind = memoryview(data), SIGNATURE_LENGTH, 0, b""
    while kind != b"IEND" and start + 8 <= len(data):
        # Pillow reads each chunk in three pieces.
        check_pieces(count := count + 3)
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, view[start : (start := start + 12 + length)]


def _profile(chunk: bytes) -> bytes | None:
    _name, _, packed = chunk.partition(b"\0\0")
    try:
        return zlib.decompressobj().decompress(packed, LONGEST_PROFILE) or None
    except zlib.error:
        return None
