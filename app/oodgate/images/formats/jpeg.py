"""JPEG, which can be decoded at a reduced scale. A camera's MPO is a JPEG with more behind it.

The segments are read here because Pillow's reader applies the host program's limit on pixels,
which by default is below what phones make.
"""

import re
import struct
from math import ceil
from typing import NamedTuple

from PIL import Image

from oodgate.errors import ImageError
from oodgate.images.formats.frame import PIXEL, Frame, check_pieces
from oodgate.images.formats.signatures import unsupported
from oodgate.images.orientation import exif_orientation
from oodgate.images.preprocessing import Size

START, END = b"\xff\xd8", b"\xff\xd9"
# The markers, by their names in ITU-T T.81.
DHT, DAC, EOI, SOS, DQT, DRI = 0xC4, 0xCC, 0xD9, 0xDA, 0xDB, 0xDD
APP0, APP1, APP2, APP14 = 0xE0, 0xE1, 0xE2, 0xEE
SOF = {*range(0xC0, 0xD0)} - {DHT, 0xC8, DAC}
PROGRESSIVE, LOSSLESS = (0xC2, 0xCA), (0xC3, 0xCB)
# Any marker that starts a segment or ends the file.
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
# That a file has this segment tells the decoder its colour space. Its content does not matter.
JFIF = b"JFIF\0\1\1\0\0\1\0\1\0\0"
MODES = {1: "L", 3: "RGB", 4: "CMYK"}
# Encoders write about ten. Each takes a pass over the whole image, however few its bytes.
MOST_SCANS = 200


class Scan(NamedTuple):
    """One pass over the picture. `head` is its header, after the segments that precede it."""

    head: bytes
    coded: memoryview


class JpegFrame(Frame):
    def __init__(self, data: bytes) -> None:
        self._length, self._scale = len(data), 1
        self._scans: list[Scan] = []
        # The blocks across and down that each band has in one coded unit, by the band's id.
        self._sampling: dict[int, Size] = {}
        self._exif = bytearray()
        self._profile_parts: list[bytes] = []
        self._read_segments(data)
        if not self._scans:
            raise ValueError("it ends before its pixels")
        self.orientation = exif_orientation(bytes(self._exif))
        # Each part starts with its number and the number of parts.
        parts = sorted(self._profile_parts)
        if parts and parts[0][1:2] == bytes([len(parts) % 256]):
            self.colour_space = b"".join(part[2:] for part in parts)

    def draft(self, least: Size) -> None:
        spare = min(self.size[0] // least[0], self.size[1] // least[1])
        if self._coding not in LOSSLESS:
            self._scale = next((scale for scale in (8, 4, 2) if scale <= spare), 1)

    def memory(self) -> int:
        pixels = self.area // self._scale**2 * 3 * (1 if self._mode == "L" else PIXEL)
        # A file of several scans keeps all its coefficients, at whatever scale it is decoded.
        blocks = [across * down for across, down in self._sampling.values()]
        coefficients = 0 if self._single_scan else 2 * self.area * sum(blocks) // max(blocks)
        return coefficients + pixels + self._length

    def load(self) -> Image.Image:
        return self._decode_leniently(self._file())

    @property
    def _scaled_size(self) -> Size:
        return ceil(self.size[0] / self._scale), ceil(self.size[1] / self._scale)

    @property
    def _raw_mode(self) -> str:
        # Adobe's programs invert the inks, and all others follow them.
        return "CMYK;I" if self._mode == "CMYK" else self._mode

    def _decode_leniently(self, file: bytes) -> Image.Image:
        options = self._raw_mode, "", self._scale, 0
        return Image.frombytes(self._mode, self._scaled_size, file, "jpeg", *options)

    def _file(self) -> bytes:
        """Put together a file of only the segments that the decoder needs."""
        return b"".join([START, *(part for scan in self._scans for part in scan)])

    def _read_segments(self, data: bytes) -> None:
        head, position, count = bytearray(), len(START), 0
        while (found := MARKER.search(data, position)) and (marker := found[0][1]) != EOI:
            # A segment takes about as long here as three of Pillow's reads.
            check_pieces(count := count + 3)
            position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
            body = data[found.end() + 2 : position]
            if marker in SOF:
                self._read_frame_header(marker, body)
            elif marker == APP0 and body.startswith(b"JFIF\0"):
                body = JFIF
            elif marker not in (DHT, DAC, DQT, DRI, SOS, APP14):
                self._read_note(marker, body)
                continue
            head += found[0] + (len(body) + 2).to_bytes(2) + body
            if marker == SOS:
                if not self._sampling:
                    raise ValueError("its header is missing")
                if len(self._scans) == MOST_SCANS:
                    message = f"the JPEG has over {MOST_SCANS} scans: save it again"
                    raise ImageError(message, status=413)
                every_band = body[0] == len(self._sampling)
                self._single_scan = every_band and self._coding not in PROGRESSIVE
                # The decoder finds the end of a single scan, which saves a search.
                found = None if self._single_scan else MARKER.search(data, position)
                start, position = position, found.start() if found else len(data)
                self._scans.append(Scan(bytes(head), memoryview(data)[start:position]))
                head.clear()
        if self._scans and found:
            self._scans.append(Scan(END, memoryview(b"")))

    def _read_frame_header(self, marker: int, body: bytes) -> None:
        if self._sampling:
            raise ValueError("it has two headers")
        depth, height, width, bands = struct.unpack_from(">BHHB", body)
        if depth != 8 or bands not in MODES:
            raise unsupported("a JPEG of unusual depth or bands")
        self.size, self._mode, self._coding = (width, height), MODES[bands], marker
        # Some writers give all bands the same id, which the decoder tells apart by counting on.
        for band, blocks, _ in struct.iter_unpack("3B", body[6:]):
            band = max(self._sampling) + 1 if band in self._sampling else band
            self._sampling[band] = divmod(blocks, 16)

    def _read_note(self, marker: int, body: bytes) -> None:
        if marker == APP1 and body.startswith(b"Exif\0\0"):
            self._exif += body[6:]
        elif marker == APP2 and body.startswith(b"ICC_PROFILE\0"):
            self._profile_parts.append(body[12:])
