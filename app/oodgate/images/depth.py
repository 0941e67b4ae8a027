"""Samples of more than 8 bits, and which of their values stands for white."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from oodgate.errors import ImageError
from oodgate.images.preprocessing import WhiteLevel

WHITE_LEVELS: tuple[WhiteLevel, ...] = get_args(WhiteLevel)
FULL_RANGE: WhiteLevel = 65535
# How many pixels count as a few: a thousandth, but in a small image up to 32 or a hundredth.
FEW_SHARE, FEW_IN_SMALL, FEW_SHARE_IN_SMALL = 0.001, 32, 0.01
# The pixels with a full ring of neighbours in a saturated spot of 6 by 6.
MOST_SATURATED_CORE = 16


def level_holding(value: int) -> WhiteLevel:
    return next(level for level in WHITE_LEVELS if value <= level)


@dataclass(frozen=True, eq=False)
class Samples:
    """Deep pixels. `values` has shape (height, width, bands), in the Pillow mode `mode`."""

    values: NDArray[np.uint16]
    mode: str
    stated_level: WhiteLevel | None = None
    inverted: bool = False

    @classmethod
    def of(
        cls,
        array: NDArray[Any],
        mode: str,
        stated_level: WhiteLevel | None = None,
        *,
        inverted: bool = False,
    ) -> "Samples":
        """Convert integers or floats, and refuse them if their range leaves white in doubt."""
        values = np.atleast_3d(array)
        if values.dtype != np.uint16:
            low, high = float(values.min()), float(values.max())
            floats = values.dtype.kind == "f"
            if floats and low >= 0 and high <= 1:
                values, stated_level = np.rint(values * np.float32(FULL_RANGE)), FULL_RANGE
            elif not (low >= 0 and high <= FULL_RANGE) or (floats and (values % 1).any()):
                raise ImageError(
                    f"the image has {values.dtype.name} values from {low:g} to {high:g}, whose "
                    "white level is unknown: save it with 8 or 16 unsigned bits a channel"
                )
        return cls(values.astype(np.uint16, copy=False), mode, stated_level, inverted)

    @property
    def colour(self) -> NDArray[np.uint16]:
        return self.values[..., :-1] if self.mode[-1] in "Aa" else self.values

    @cached_property
    def lowest_level(self) -> WhiteLevel:
        """The lowest usual white level that clips nothing but a few hot or saturated pixels."""
        level = level_holding(int(self.colour.max()))
        for lower in reversed(WHITE_LEVELS[: WHITE_LEVELS.index(level)]):
            if not _only_faults_above(self.colour, lower):
                break
            level = lower
        return level

    @cached_property
    def evident_level(self) -> WhiteLevel | None:
        """The level that the file states, or the full range if it is an 8-bit picture widened."""
        if self.stated_level:
            return self.stated_level
        blocks = np.array_split(self.colour, 16)
        for factor in (257, 256):
            # A saturated pixel is no evidence either way.
            if not any((block % factor).any(where=block < FULL_RANGE) for block in blocks):
                low = self.colour.min()
                high = self.colour.max(where=self.colour < FULL_RANGE, initial=0)
                # One flat value other than black is a multiple by chance.
                return FULL_RANGE if low == 0 or high > low else None
        return None

    def to_eight_bits(self, fitted_level: WhiteLevel | None) -> Image.Image:
        level = self.evident_level or max(self.lowest_level, fitted_level or WHITE_LEVELS[0])
        bands = [_narrowed(band, level) for band in np.moveaxis(self.colour, 2, 0)]
        if self.inverted:
            bands = [ImageChops.invert(band) for band in bands]
        if self.mode[-1] in "Aa":
            # Beside 12-bit colour, opaque may be 4095 or 65535.
            alpha = self.values[..., -1]
            bands.append(_narrowed(alpha, max(level, level_holding(int(alpha.max())))))
        return Image.merge(self.mode, bands)


def _only_faults_above(colour: NDArray[np.uint16], level: WhiteLevel) -> bool:
    """Tell whether the samples above `level` are faults of the sensor, and no small object.

    Faults are few. They fill no square of 3 by 3 pixels, unless as a small saturated spot.
    """
    height, width, bands = colour.shape
    area, above = height * width, colour > level
    few = max(FEW_SHARE * area, min(FEW_IN_SMALL, FEW_SHARE_IN_SMALL * area))
    if np.count_nonzero(above) > few * bands:
        return False
    rows, columns, band = np.nonzero(above[1:-1, 1:-1])
    around = [above[rows + down, columns + across, band] for down, across in np.ndindex(3, 3)]
    core = colour[rows + 1, columns + 1, band][np.all(around, axis=0)]
    return len(core) <= MOST_SATURATED_CORE * bands and bool((core == FULL_RANGE).all())


def _narrowed(band: NDArray[np.uint16], level: WhiteLevel) -> Image.Image:
    clipped = np.minimum(band, level)
    # Dropping low bits exactly undoes both ways of widening: by shifting and by scaling.
    clipped >>= level.bit_length() - 8
    return Image.fromarray(clipped.astype(np.uint8))
