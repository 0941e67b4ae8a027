"""Converting 8-bit pixels of any mode to sRGB, as a viewer would show them on white."""

import io
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

BT709, BT2020, DISPLAY_P3 = 1, 9, 12
LINEAR, PQ, HLG = 8, 16, 18
# The curve of sRGB, and those of video that viewers treat alike.
SRGB_CURVES = (1, 6, 13, 14, 15)
TO_SRGB_PRIMARIES = {
    BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    DISPLAY_P3: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}
# Where ITU-R BT.2408 puts the white of a sheet of paper, as a share of each curve's range.
PQ_WHITE, HLG_WHITE = 203 / 10_000, 0.265
SWATCHES = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))


class ColourCodes(NamedTuple):
    """A colour space named by two numbers of ITU-T H.273 (nclx, cICP) instead of by a profile."""

    primaries: int
    transfer: int

    @property
    def understood(self) -> bool:
        curves = (*SRGB_CURVES, LINEAR, PQ, HLG)
        return self.primaries in (BT709, *TO_SRGB_PRIMARIES) and self.transfer in curves

    def to_srgb(self, image: Image.Image) -> Image.Image:
        """Convert an RGB image. Codes that are not understood are treated as sRGB."""
        if self.primaries not in TO_SRGB_PRIMARIES and self.transfer not in (LINEAR, PQ, HLG):
            return image
        matrix = np.array(TO_SRGB_PRIMARIES.get(self.primaries, np.eye(3)))
        light = self._light(np.arange(256) / 255)[np.asarray(image)]
        light = np.einsum("hwj,ij->hwi", light, matrix).clip(0, 1)
        signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        return Image.fromarray(np.rint(255 * signal).astype(np.uint8))

    def _light(self, signal: NDArray[np.floating]) -> NDArray[np.floating]:
        if self.transfer == LINEAR:
            return signal
        if self.transfer == PQ:
            power = signal ** (1 / 78.84375)
            ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
            return np.asarray(ratio ** (16384 / 2610) / PQ_WHITE)
        if self.transfer == HLG:
            bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            return np.where(signal <= 0.5, signal**2 / 3, bright) / HLG_WHITE
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


# An ICC profile, or the codes that stand for one.
ColourSpace: TypeAlias = bytes | ColourCodes


def to_opaque(image: Image.Image) -> Image.Image:
    """Lay the image on white, in the mode that its colour profile expects: L, RGB or CMYK."""
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if not image.has_transparency_data:
        return image if image.mode in (mode, "CMYK") else image.convert(mode)
    layer = image if image.mode == mode + "A" else image.convert(mode + "A")
    white = Image.new(mode, image.size, "white")
    white.paste(layer, mask=layer)
    return white


def to_srgb(image: Image.Image, space: ColourSpace | None) -> Image.Image:
    if isinstance(space, ColourCodes):
        return space.to_srgb(image.convert("RGB"))
    if space and (transform := _transform(space, image.mode)):
        return transform.apply(image)
    return image.convert("RGB")


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the conversion to sRGB, or return None if the pixels need none."""
    srgb = ImageCms.createProfile("sRGB")
    try:
        # Without its one-pixel cache a transform can be shared between threads.
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (ImageCms.PyCMSError, OSError):
        # Viewers ignore a profile that is broken or is for another mode, and so do we.
        return None
    # The many profiles of sRGB itself would only add rounding.
    swatches = SWATCHES.convert(mode)
    change = np.asarray(transform.apply(swatches), int) - np.asarray(swatches.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
