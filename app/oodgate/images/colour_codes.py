"""Colour spaces named by two numbers of ITU-T H.273 (nclx, cICP) instead of by a profile."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

BT2020, DISPLAY_P3 = 9, 12
LINEAR, PQ, HLG = 8, 16, 18
TO_SRGB_PRIMARIES = {
    BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    DISPLAY_P3: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}
# Where ITU-R BT.2408 puts the white of a sheet of paper, as a share of each curve's range.
PQ_WHITE, HLG_WHITE = 203 / 10_000, 0.265


class ColourCodes(NamedTuple):
    primaries: int
    transfer: int

    def to_srgb(self, image: Image.Image) -> Image.Image:
        """Other codes than those named above are sRGB, or so near that viewers treat them so."""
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
