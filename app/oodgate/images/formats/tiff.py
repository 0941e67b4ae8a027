"""TIFF, which Pillow reads rightly only up to 8 bits a channel."""

from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from oodgate.images.depth import Samples
from oodgate.images.formats.frame import (
    PIXEL,
    Frame,
    PillowFrame,
    Stream,
    profile_in,
    samples_memory,
)
from oodgate.images.formats.signatures import unsupported

Tags = TiffImagePlugin.ImageFileDirectory_v2

WHITE_IS_ZERO, CMYK = 0, 5
MODE_OF_PHOTOMETRIC = {WHITE_IS_ZERO: "L", 1: "L", 2: "RGB"}
BAND_OF_EXTRA_SAMPLE = {1: "a", 2: "A"}
KIND_OF_SAMPLE_FORMAT = {1: "u", 2: "i", 3: "f"}
UNUSUAL = "a TIFF with unusual bands or samples"


def open_tiff(data: bytes) -> Frame:
    file = Stream(data)
    head = file.read(16)
    tags = Tags(head if head[2] == ord("+") else head[:8])
    file.seek(tags.next)
    tags.load(file)
    if Tag.ImageWidth not in tags or not (Tag.StripOffsets in tags or Tag.TileOffsets in tags):
        raise OSError("its directory is missing")
    is_preview = tags.get(Tag.NewSubfileType) == 1 and Tag.SubIFDs in tags
    if is_preview or Tag.DNGVersion in tags:
        raise unsupported("a camera's raw file")
    file.seek(0)
    # Inks use the full range, so the high byte that Pillow keeps is right.
    inks = tags.get(Tag.PhotometricInterpretation) == CMYK
    deep = _first(tags, Tag.BitsPerSample, 1) in (16, 32, 64) and not inks
    return DeepTiffFrame(data, tags) if deep else TiffFrame(file, tags)


class TiffFrame(PillowFrame):
    """A TIFF that Pillow decodes. Pillow also turns it upright."""

    # The only deep samples that come here are packed in 12 bits.
    stated_level = 4095

    def __init__(self, file: Stream, tags: Tags) -> None:
        try:
            super().__init__(TiffImagePlugin.TiffImageFile(file))
        except SyntaxError as error:
            if "unknown pixel mode" in str(error):
                raise unsupported(UNUSUAL) from error
            raise
        self._tags = tags

    def memory(self) -> int:
        samples = max(PIXEL, _first(self._tags, Tag.SamplesPerPixel, 1))
        return super().memory() + samples * _block_area(self._tags)

    def load(self) -> Image.Image | Samples:
        # Pillow follows these pointers on loading, and a broken one would fail the picture.
        for pointer in (Tag.ExifOffset, Tag.GPSInfo, Tag.ExifInteroperabilityOffset):
            if pointer in (exif := self.image.getexif()):
                del exif[pointer]
        return super().load()


class DeepTiffFrame(Frame):
    deep = True

    def __init__(self, data: bytes, tags: Tags) -> None:
        self._data, self._tags = data, tags
        self.size = _first(tags, Tag.ImageWidth, 0), _first(tags, Tag.ImageLength, 0)
        self._bands = _first(tags, Tag.SamplesPerPixel, 1)
        self._photometric = _first(tags, Tag.PhotometricInterpretation, 1)
        colour = MODE_OF_PHOTOMETRIC.get(self._photometric, "")
        kind = KIND_OF_SAMPLE_FORMAT.get(_first(tags, Tag.SampleFormat, 1))
        extra = self._bands - len(colour)
        alpha = BAND_OF_EXTRA_SAMPLE.get(_first(tags, Tag.ExtraSamples, 2), "") if extra else ""
        self._mode = colour + alpha
        # Which of several bands without names make the picture is anyone's guess.
        unnamed = colour == "L" and extra > len(alpha)
        if not (colour and kind) or extra < 0 or unnamed:
            raise unsupported(UNUSUAL)
        self._dtype = np.dtype(f"{kind}{_first(tags, Tag.BitsPerSample, 16) // 8}")
        self.colour_space = profile_in(tags.get(Tag.InterColorProfile))
        if isinstance(orientation := tags.get(Tag.Orientation), int):
            self.orientation = orientation

    def memory(self) -> int:
        item_size = self._dtype.itemsize
        converted = 4 if self._dtype.kind != "u" else 2
        block = self._bands * item_size * _block_area(self._tags)
        return block + self.area * samples_memory(self._bands, max(item_size, converted))

    def load(self) -> Samples:
        from imagecodecs import tiff_decode

        tags, (width, height) = self._tags, self.size
        planar = _first(tags, Tag.PlanarConfiguration, 1) == 2
        shape = (self._bands, height, width) if planar else (height, width, self._bands)
        # Given its output, the decoder cannot take more memory than was judged from the tags.
        array = np.zeros(shape, self._dtype)
        tiff_decode(self._data, out=array)
        return Samples.of(
            (np.moveaxis(array, 0, 2) if planar else array)[..., : len(self._mode)],
            self._mode,
            inverted=self._photometric == WHITE_IS_ZERO,
        )


def _first(tags: Tags, tag: int, default: int) -> int:
    value: Any = tags.get(tag, default)
    return int(value[0] if isinstance(value, tuple) else value)


def _block_area(tags: Tags) -> int:
    """Count the pixels of a tile or strip. It is decoded whole, and may exceed the image."""
    if Tag.TileWidth in tags:
        return _first(tags, Tag.TileWidth, 0) * _first(tags, Tag.TileLength, 0)
    height = _first(tags, Tag.ImageLength, 0)
    return _first(tags, Tag.ImageWidth, 0) * min(height, _first(tags, Tag.RowsPerStrip, height))
