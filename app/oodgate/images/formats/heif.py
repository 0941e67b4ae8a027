"""AVIF and HEIC, which keep their pictures in the same container of nested boxes."""

import io
import itertools
import re
import struct
from collections.abc import Iterator

import numpy as np
from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile

from oodgate.errors import ImageError
from oodgate.images.colour import ColourCodes
from oodgate.images.depth import FULL_RANGE, Samples
from oodgate.images.formats.frame import PIXEL, Frame, PillowFrame, check_pieces, profile_in

# Bytes a pixel for four planes of 16 bits, their RGB, and what the codec keeps to predict from.
AVIF_BYTES = 16
# Bytes a pixel for the planes, their RGB and libheif's turned copy.
HEIC_BYTES = 14
# Coded frames are padded, and a grid's tile may be larger than a small picture.
FRAME_SLACK = 2**22
EXIF_ITEM = re.compile(rb"(infe\x02.{7})Exif", re.DOTALL)


class AvifFrame(PillowFrame):
    image: AvifImageFile

    def __init__(self, data: bytes) -> None:
        # The container alone says how to turn the picture, and a broken EXIF item would fail it.
        data = EXIF_ITEM.sub(rb"\1skip", data)
        super().__init__(AvifImageFile(io.BytesIO(data)), AVIF_BYTES)
        self.colour_space = self.colour_space or _colour_codes(data)

    def load(self) -> Image.Image:
        # Pillow's `load` stops at 45 MP, yet allows that much to a file that declares one pixel.
        pixels, *_ = self.image._decoder.get_frame(0, self.area + FRAME_SLACK)
        return Image.frombytes(self.image.mode, self.size, pixels)


class HeicFrame(Frame):
    """Read through an extra. libheif turns the picture, so EXIF orientation is not applied."""

    def __init__(self, data: bytes) -> None:
        try:
            from pillow_heif import open_heif
        except ImportError as error:
            raise ImageError(
                "a HEIC image needs an extra: pip install 'oodgate[heic]', or export it as JPEG",
                status=415,
            ) from error
        self._file = open_heif(data, convert_hdr_to_8bit=True, remove_stride=False)
        # libheif would paint the tiles that it cannot read green.
        if max(_item_ends(_meta(data)), default=0) > len(data):
            raise ValueError("it ends too early")
        self.size, info = self._file.size, self._file.info
        self.colour_space = profile_in(info.get("icc_profile"))
        if not self.colour_space and (codes := info.get("nclx_profile")):
            primaries, transfer = codes["color_primaries"], codes["transfer_characteristics"]
            self.colour_space = ColourCodes(primaries, transfer)

    def memory(self) -> int:
        return self.area * (2 * PIXEL + HEIC_BYTES)

    def load(self) -> Image.Image | Samples:
        file = self._file
        pixels = file.data
        image = Image.frombytes(file.mode, file.size, pixels, "raw", file.mode, file.stride)
        # Only colour comes in 8 bits.
        return Samples.of(np.asarray(image), "L", FULL_RANGE) if image.mode == "I;16" else image


def _colour_codes(data: bytes) -> ColourCodes | None:
    """Find the primary image's colour codes, which Pillow does not report."""
    try:
        meta = _meta(data)
        primary = int.from_bytes(meta[b"pitm"][4:])
        boxes = dict(_boxes(meta[b"iprp"]))
        properties = list(_boxes(boxes[b"ipco"]))
        for kind, body in (properties[n - 1] for n in _properties_of(primary, boxes[b"ipma"])):
            if kind == b"colr" and bytes(body[:4]) == b"nclx":
                return ColourCodes(*struct.unpack_from(">HH", body, 4))
    except (LookupError, struct.error):  # A bare sequence has no primary image.
        pass
    return None


def _item_ends(meta: dict[bytes, memoryview]) -> Iterator[int]:
    """Yield the offset in the file at which each piece of each item ends."""
    table, reads = io.BytesIO(meta.get(b"iloc", b"")), itertools.count()

    def number(length: int) -> int:
        check_pieces(next(reads))
        return int.from_bytes(table.read(length))

    version = number(4) >> 24
    offset_size, length_size, base_size, index_size = (int(n, 16) for n in f"{number(2):04x}")
    id_size = 4 if version == 2 else 2
    for _ in range(number(id_size)):
        number(id_size)
        # An item that lies in another box or file has a construction method or a reference.
        elsewhere = number(4 if version else 2)
        base = number(base_size)
        for _ in range(number(2)):
            number(index_size if version else 0)
            end = base + number(offset_size) + number(length_size)
            if not elsewhere:
                yield end


def _meta(data: bytes) -> dict[bytes, memoryview]:
    """Return the boxes that describe the file's items. A bare sequence has none."""
    meta = next((body for kind, body in _boxes(memoryview(data)) if kind == b"meta"), None)
    return dict(_boxes(meta[4:])) if meta else {}


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        # A length of 1 means that the real one follows the box's name.
        start = 16 if int.from_bytes(data[:4]) == 1 else 8
        length = int.from_bytes(data[8:16] if start == 16 else data[:4])
        if length < start:
            return
        yield bytes(data[4:8]), data[start:length]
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
