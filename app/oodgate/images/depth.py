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
        """The lowest usual white level that clips nothing."""
        return level_holding(int(self.colour.max()))

    @cached_property
    def evident_level(self) -> WhiteLevel | None:
        """The level that the file states, or betrays by being an 8-bit picture widened."""
        if self.stated_level:
            return self.stated_level
        blocks = np.array_split(self.colour, 16)
        for factor in (257, 256):
            if not any((block % factor).any() for block in blocks):
                # One flat value is a multiple by chance.
                return FULL_RANGE if np.ptp(self.colour) else None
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


def _narrowed(band: NDArray[np.uint16], level: WhiteLevel) -> Image.Image:
    # Dropping low bits exactly undoes both ways of widening: by shifting and by scaling.
    return Image.fromarray((band >> (level.bit_length() - 8)).astype(np.uint8))
