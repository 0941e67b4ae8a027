"""8-bit pixels of any mode to sRGB, as a viewer would show them on white."""

import io
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageCms

from oodgate.images.colour_codes import ColourCodes

# An ICC profile, or the codes that stand for one.
ColourSpace: TypeAlias = bytes | ColourCodes

SWATCHES = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))


def to_opaque(image: Image.Image) -> Image.Image:
    """An L, RGB or CMYK image, which can be resized and still matches its colour profile."""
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
    """None where the pixels are to be taken as they are."""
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
