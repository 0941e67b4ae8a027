"""JPEG, which can be decoded at a reduced scale. A camera's MPO is a JPEG with more behind it.

Where data is missing, libjpeg fills in grey and only warns. simplejpeg reports its first warning,
so the file is first rid of what would cause a harmless one. Pillow's reader is of no use for that,
and it applies the host program's limit on pixels, which by default is below what phones make.
"""

import re
import struct
from math import ceil
from typing import NamedTuple

import numpy as np
from PIL import Image
from simplejpeg import decode_jpeg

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
SEQUENTIAL, PROGRESSIVE, LOSSLESS = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA), (0xC3, 0xCB)
ARITHMETIC = (0xC9, 0xCA, 0xCB)
# Any marker that starts a segment or ends the file.
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
RESTART = re.compile(rb"\xff[\xd0-\xd7]")
# That a file has this segment tells the decoder its colour space. Its content does not matter.
JFIF = b"JFIF\0\1\1\0\0\1\0\1\0\0"
# The end of a scan's header that stands for coefficients 0 to 63, down to their last bit.
ALL_COEFFICIENTS = bytes([0, 63, 0])
MODES = {1: "L", 3: "RGB", 4: "CMYK"}
# simplejpeg's and Pillow's names for each mode's bytes. Padded RGB is the fastest, and inks are
# inverted, as Adobe's programs write them.
LAYOUTS = {"L": ("GRAY", "L"), "RGB": ("RGBX", "RGBX"), "CMYK": ("CMYK", "CMYK;I")}
# Encoders write about ten. Each takes a pass over the whole image, however few its bytes.
MOST_SCANS = 200

DAMAGE = re.compile("premature end|bad (Huffman|arithmetic) code|instead of RST|Inconsistent", re.I)
LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
# After a hole, a progressive scan often ends early and leaves more unread than a writer would add.
MOST_LEFT_OVER = 128
# Any bytes but markers and zeros, which are what the decoder assumes where data is missing.
FILLER = bytes(range(0xA5, 0xB5))


class Scan(NamedTuple):
    """One pass over some bands. `head` is its header, after the segments that precede it."""

    head: bytes
    coded: memoryview
    bands: bytes
    # The coded units between two restart markers, or 0 if there are no such markers.
    interval: int


class JpegFrame(Frame):
    def __init__(self, data: bytes) -> None:
        self._length, self._scale = len(data), 1
        self._scans: list[Scan] = []
        # The blocks across and down that each band has in one coded unit, by the band's id.
        self._sampling: dict[int, Size] = {}
        self._exif = bytearray()
        self._profile_parts: list[bytes] = []
        self._read_segments(data)
        if not self._scans or not (self._single_scan or self._has_every_scan()):
            raise ValueError("it ends too early")
        # Arithmetic decoding never runs out of data, so only the end marker shows a whole file.
        if self._coding in ARITHMETIC and data.rfind(END) < data.rfind(bytes([0xFF, SOS])):
            raise ValueError("its end marker is missing")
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
        return coefficients + pixels + 2 * self._length

    def load(self) -> Image.Image:
        size = ceil(self.size[0] / self._scale), ceil(self.size[1] / self._scale)
        return self._decode(size) or self._decode_twice(size)

    def _decode(self, size: Size) -> Image.Image | None:
        """Decode and raise on damage. Return None if the decoder cannot vouch for the file."""
        file = b"".join([START, *(part for scan in self._scans for part in scan[:2]), END])
        space, raw_mode = LAYOUTS[self._mode]
        pixels = np.empty(size[0] * size[1] * (1 if self._mode == "L" else PIXEL), np.uint8)
        try:
            decode_jpeg(file, space, min_width=size[0], min_height=size[1], buffer=pixels)
        except ValueError as error:
            if DAMAGE.search(str(error)):
                raise
            if not (left_over := LEFT_OVER.search(str(error))):
                return None
            count, marker = int(left_over[1]), int(left_over[2], 16)
            suspect = self._coding in PROGRESSIVE and count > MOST_LEFT_OVER
            if suspect and bytes(MOST_LEFT_OVER) + bytes([0xFF, marker]) not in file:
                raise
            if marker != EOI:
                return None
            # The pixels are all there, and so late a warning can hide only missing intervals.
            self._interval_ends(self._scans[-1])
        image = Image.new(self._mode, size, None)
        image.frombytes(pixels.data, "raw", raw_mode)
        return image

    def _decode_twice(self, size: Size) -> Image.Image:
        """Find missing data without warnings: filler after whole data cannot change the pixels."""
        raw_mode = LAYOUTS[self._mode][1].removesuffix("X")

        def decode(filler: bytes) -> Image.Image:
            file = bytearray(START)
            for scan in self._scans:
                file += scan.head
                start = 0
                for stop in self._interval_ends(scan):
                    file += scan.coded[start:stop]
                    file += filler
                    start = stop
            file += END
            return Image.frombytes(self._mode, size, file, "jpeg", raw_mode, "", self._scale, 0)

        # Arithmetic coding may leave out zeros at its end, so filler would change a whole file.
        if self._coding in ARITHMETIC:
            return decode(b"")
        filled = hash(decode(FILLER).tobytes())
        image = decode(b"")
        if hash(image.tobytes()) != filled:
            raise ValueError("some of its data is missing")
        return image

    def _interval_ends(self, scan: Scan) -> list[int]:
        """Find where each restart interval ends, and raise if some are missing."""
        end = found.start() if (found := MARKER.search(scan.coded)) else len(scan.coded)
        if not scan.interval:
            return [end]
        # A coded unit spans the blocks of all bands, but is one block in a scan of one band.
        blocks = self._sampling[scan.bands[0]] if len(scan.bands) == 1 else (1, 1)
        widest = map(max, zip(*self._sampling.values(), strict=True))
        across, down = (
            ceil(side * own / most / (1 if self._coding in LOSSLESS else 8))
            for side, own, most in zip(self.size, blocks, widest, strict=True)
        )
        ends = []
        for count, restart in enumerate(RESTART.finditer(scan.coded, 0, end)):
            check_pieces(count * len(self._scans))
            ends.append(restart.start())
        if (len(ends) + 1) * scan.interval < across * down:
            raise ValueError("some of its restart intervals are missing")
        return [*ends, end]

    def _has_every_scan(self) -> bool:
        """Tell whether every band is coded in full. A cut between two scans causes no warning."""
        done: dict[int, set[int]] = {band: set() for band in self._sampling}
        for scan in self._scans:
            first, last, bits = scan.head[-3:] if self._coding in PROGRESSIVE else ALL_COEFFICIENTS
            if bits % 16 == 0:
                for band in scan.bands:
                    done[band].update(range(first, last + 1))
        return all(len(coefficients) == 64 for coefficients in done.values())

    def _read_segments(self, data: bytes) -> None:
        head, position, count, interval = bytearray(), len(START), 0, 0
        while (found := MARKER.search(data, position)) and (marker := found[0][1]) != EOI:
            # A segment takes about as long here as three of Pillow's reads.
            check_pieces(count := count + 3)
            position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
            body = data[found.end() + 2 : position]
            if marker in SOF:
                self._read_frame_header(marker, body)
            elif marker == DRI:
                interval = int.from_bytes(body)
            elif marker == SOS:
                body = self._read_scan_header(body)
            elif marker == APP0 and body.startswith(b"JFIF\0"):
                body = JFIF
            elif marker not in (DHT, DAC, DQT, APP14):
                self._read_note(marker, body)
                continue
            head += found[0] + (len(body) + 2).to_bytes(2) + body
            if marker == SOS:
                # The decoder finds the end of a single scan by itself, which saves a search.
                found = None if self._single_scan else MARKER.search(data, position)
                start, position = position, found.start() if found else len(data)
                coded = memoryview(data)[start:position]
                self._scans.append(Scan(bytes(head), coded, body[1:-3:2], interval))
                head.clear()

    def _read_frame_header(self, marker: int, body: bytes) -> None:
        if self._sampling:
            raise ValueError("it has two headers")
        depth, height, width, bands = struct.unpack_from(">BHHB", body)
        if depth != 8 or bands not in MODES:
            raise unsupported("a JPEG of unusual depth or bands")
        self.size, self._mode, self._coding = (width, height), MODES[bands], marker
        for band, blocks, _ in struct.iter_unpack("3B", body[6:]):
            # Some writers give all bands the same id.
            band = max(self._sampling) + 1 if band in self._sampling else band
            self._sampling[band] = divmod(blocks, 16)

    def _read_scan_header(self, body: bytes) -> bytes:
        """Return the header as the decoder should see it."""
        if not self._sampling:
            raise ValueError("its header is missing")
        if len(self._scans) == MOST_SCANS:
            raise ImageError(f"the JPEG has over {MOST_SCANS} scans: save it again", status=413)
        self._single_scan = body[0] == len(self._sampling) and self._coding not in PROGRESSIVE
        # Some phones write zeros here, which the decoder warns about and then ignores.
        return body[:-3] + ALL_COEFFICIENTS if self._coding in SEQUENTIAL else body

    def _read_note(self, marker: int, body: bytes) -> None:
        if marker == APP1 and body.startswith(b"Exif\0\0"):
            self._exif += body[6:]
        elif marker == APP2 and body.startswith(b"ICC_PROFILE\0"):
            self._profile_parts.append(body[12:])
