"""A frame for each format, with what is particular to it.

Pillow's plugins are called directly. `Image.open` would try a host program's other plugins, and
apply a pixel limit that is the host's to set and is below what phones make.
"""

import io
import re
from collections.abc import Callable
from dataclasses import replace

from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

from oodgate.errors import ImageError
from oodgate.vision.colour_codes import ColourCodes, avif_colour_codes
from oodgate.vision.depth import FULL_RANGE, Samples
from oodgate.vision.formats import unsupported
from oodgate.vision.frame import (
    COMPOSITING,
    COPY,
    Frame,
    Loaded,
    PillowFrame,
    exif_orientation,
    samples_memory,
)
from oodgate.vision.preprocessing import Size, WhiteLevel
from oodgate.vision.tiff import open_tiff

# Encoders write about ten. Each takes a pass over the whole image, however few its bytes.
MOST_JPEG_SCANS = 200
JPEG_SCAN = re.compile(rb"\xff\xda\0(?:\x08\x01|\x0a\x02|\x0c\x03|\x0e\x04)")
# Bytes a pixel that the decoders hold beside Pillow's image.
WEBP_DECODER, AVIF_DECODER, HEIC_DECODER = 16, 16, 12


class _Stream(io.BytesIO):
    """Notices truncation even in a host program that has told Pillow to fill in the rest."""

    def read(self, size: int | None = -1, /) -> bytes:
        chunk = super().read(size)
        if not chunk and size and ImageFile.LOAD_TRUNCATED_IMAGES:
            raise OSError("image file is truncated")
        return chunk


class JpegFrame(PillowFrame):
    image: JpegImagePlugin.JpegImageFile

    def __init__(self, data: bytes) -> None:
        stream = _Stream(data)
        try:
            super().__init__(JpegImagePlugin.JpegImageFile(stream))
        except SyntaxError as error:
            if "cannot handle" in str(error):
                raise unsupported("a JPEG of unusual depth or bands") from error
            raise
        self.orientation = exif_orientation(self.image)
        # Opening stops after the first scan's header, whose length tells how many bands it has.
        whole_scan = JPEG_SCAN.match(data, stream.tell() - 8 - 2 * self.image.layers)
        self._buffered = "progressive" in self.image.info or not whole_scan
        scans = enumerate(JPEG_SCAN.finditer(data))
        if self._buffered and any(count == MOST_JPEG_SCANS for count, _ in scans):
            raise ImageError(
                f"the JPEG has over {MOST_JPEG_SCANS} scans: save it again", status=413
            )

    def reduce_to(self, least: Size) -> None:
        self.image.draft(None, least)

    def memory(self) -> int:
        """A file of several scans keeps all its coefficients, at whatever scale it is decoded."""
        blocks = [across * down for _, across, down, _ in self.image.layer]
        coefficients = 2 * self.area * sum(blocks) // max(blocks) if self._buffered else 0
        return coefficients + super().memory()

    def load(self) -> Loaded:
        return replace(super().load(), size=self.size)


class PngFrame(PillowFrame):
    def __init__(self, data: bytes) -> None:
        image = PngImagePlugin.PngImageFile(_Stream(data))
        super().__init__(image)
        _, _, start, layout = image.tile[0]
        self.deep = str(layout).endswith("16B")
        self._deep_colour = data if self.deep and image.mode != "I;16" else None
        if layout in ("L;2", "L;4") and "transparency" in image.info:
            # Pillow stretches such pixels to 8 bits, but not the value that is transparent.
            image.info["transparency"] *= 85 if layout == "L;2" else 17
        _, found, rest = data[:start].partition(b"\0\0\0\4cICP")
        self._codes = ColourCodes(*rest[:2]) if found else None

    def memory(self) -> int:
        if not self._deep_colour:
            return super().memory()
        return self.area * (COPY + samples_memory(4 if self.image.has_transparency_data else 3, 2))

    def stated_level(self) -> WhiteLevel | None:
        return FULL_RANGE if self._codes else super().stated_level()

    def load(self) -> Loaded:
        loaded = super().load()
        return replace(loaded, profile=loaded.profile or self._codes)

    def samples(self) -> Samples:
        if not self._deep_colour:
            return super().samples()
        # Pillow keeps only the high byte of colour.
        from imagecodecs import png_decode

        values = png_decode(self._deep_colour)
        return Samples(values, {2: "LA", 3: "RGB", 4: "RGBA"}[values.shape[2]], self.stated_level())


class WebpFrame(Frame):
    """Opened only on loading, because opening takes the memory for the canvas."""

    def __init__(self, data: bytes) -> None:
        self._data = data

        def number(start: int, stop: int) -> int:
            return int.from_bytes(data[start:stop], "little")

        if data[12:16] == b"VP8X":
            self.size = number(24, 27) + 1, number(27, 30) + 1
        elif data[12:16] == b"VP8L":
            self.size = (number(21, 23) & 0x3FFF) + 1, (number(22, 25) >> 6 & 0x3FFF) + 1
        else:
            self.size = number(26, 28) & 0x3FFF, number(28, 30) & 0x3FFF

    def memory(self) -> int:
        return self.area * (COPY + max(WEBP_DECODER, COMPOSITING))

    def load(self) -> Loaded:
        loaded = PillowFrame(WebPImagePlugin.WebPImageFile(io.BytesIO(self._data))).load()
        # A plain copy, so that the decoder's canvases are freed.
        assert isinstance(loaded.pixels, Image.Image)
        return replace(loaded, pixels=loaded.pixels.copy())


class AvifFrame(PillowFrame):
    def __init__(self, data: bytes) -> None:
        # The container alone says how to turn the picture, and a broken EXIF item would fail it.
        data = re.sub(rb"(infe\x02.{7})Exif", rb"\1skip", data, flags=re.DOTALL)
        super().__init__(AvifImagePlugin.AvifImageFile(io.BytesIO(data)), AVIF_DECODER)
        self.image.info.pop("xmp", None)
        self._codes = avif_colour_codes(data)

    def load(self) -> Loaded:
        loaded = super().load()
        return replace(loaded, profile=loaded.profile or self._codes)


class HeicFrame(PillowFrame):
    """libheif turns the picture, and pillow-heif resets the tags that say the same."""

    def __init__(self, data: bytes) -> None:
        try:
            from pillow_heif import HeifImageFile
        except ImportError as error:
            raise ImageError(
                "a HEIC image needs an extra: pip install 'oodgate[heic]', or export it as JPEG",
                status=415,
            ) from error
        super().__init__(HeifImageFile(io.BytesIO(data)), HEIC_DECODER)

    def stated_level(self) -> WhiteLevel:
        return FULL_RANGE


READERS: dict[str, Callable[[bytes], Frame]] = {
    "JPEG": JpegFrame,
    "PNG": PngFrame,
    "WebP": WebpFrame,
    "AVIF": AvifFrame,
    "HEIC": HeicFrame,
    "TIFF": lambda data: open_tiff(_Stream(data)),
    # Run-length coded rows are gathered and copied before they reach the image.
    "BMP": lambda data: PillowFrame(BmpImagePlugin.BmpImageFile(_Stream(data)), 2),
    "GIF": lambda data: PillowFrame(GifImagePlugin.GifImageFile(_Stream(data)), 1),
}
