"""AVIF, whose colour codes Pillow does not report."""

import io
import re
import struct
from collections.abc import Iterator

from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile

from oodgate.images.colour import ColourCodes
from oodgate.images.formats.frame import PillowFrame

# Bytes a pixel for four planes of 16 bits, their RGB, and what the codec keeps to predict from.
DECODER_BYTES = 16
# Coded frames are padded, and a grid's tile may be larger than a small picture.
FRAME_SLACK = 2**22
EXIF_ITEM = re.compile(rb"(infe\x02.{7})Exif", re.DOTALL)


class AvifFrame(PillowFrame):
    image: AvifImageFile

    def __init__(self, data: bytes) -> None:
        # The container alone says how to turn the picture, and a broken EXIF item would fail it.
        data = EXIF_ITEM.sub(rb"\1skip", data)
        super().__init__(AvifImageFile(io.BytesIO(data)), DECODER_BYTES)
        self.colour_space = self.colour_space or _colour_codes(data)

    def load(self) -> Image.Image:
        # Pillow's `load` stops at 45 MP, yet allows that much to a file that declares one pixel.
        pixels, *_ = self.image._decoder.get_frame(0, self.area + FRAME_SLACK)
        return Image.frombytes(self.image.mode, self.size, pixels)


def _colour_codes(data: bytes) -> ColourCodes | None:
    """Find the primary image's colour codes. A gain map or thumbnail may have others."""
    try:
        meta = dict(_boxes(dict(_boxes(memoryview(data)))[b"meta"][4:]))
        primary = int.from_bytes(meta[b"pitm"][4:])
        boxes = dict(_boxes(meta[b"iprp"]))
        properties = list(_boxes(boxes[b"ipco"]))
        for kind, body in (properties[n - 1] for n in _properties_of(primary, boxes[b"ipma"])):
            if kind == b"colr" and bytes(body[:4]) == b"nclx":
                return ColourCodes(*struct.unpack_from(">HH", body, 4))
    except (LookupError, struct.error):  # A bare sequence has no primary image.
        pass
    return None


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8 and (length := int.from_bytes(data[:4])) >= 8:
        yield bytes(data[4:8]), data[8:length]
        data = data[length:]


def _properties_of(item: int, table: memoryview) -> list[int]:
    id_length = 4 if table[0] else 2
    code, mask = ("H", 0x7FFF) if table[3] & 1 else ("B", 0x7F)
    rows = table[8:]
    while rows:
        row = struct.Struct(f">{rows[id_length]}{code}")
        if int.from_bytes(rows[:id_length]) == item:
            return [n & mask for n in row.unpack_from(rows, id_length + 1) if n & mask]
        rows = rows[id_length + 1 + row.size :]
    return []
