"""Pixels of any mode to 8-bit sRGB, as a viewer would show them on white."""

import io
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from oodgate.errors import ImageError


def to_opaque(image: Image.Image) -> Image.Image:
    """An L, RGB or CMYK image, which can be resized and still matches its colour profile."""
    if image.mode.startswith("I") or image.mode == "F":
        return _to_eight_bits(image)
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert(mode)
    return image if image.mode in (mode, "CMYK") else image.convert(mode)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        # Viewers ignore a profile that is broken or is for another mode, and so do we.
        with suppress(ImageCms.PyCMSError, OSError):
            return _transform(profile, image.mode).apply(image)
    return image.convert("RGB")


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    # Without its one-pixel cache a transform can be shared between threads.
    return ImageCms.buildTransform(
        io.BytesIO(profile),
        ImageCms.createProfile("sRGB"),
        mode,
        "RGB",
        flags=ImageCms.Flags.NOCACHE,
    )


def _to_eight_bits(image: Image.Image) -> Image.Image:
    if not image.mode.startswith("I;16"):
        raise ImageError(
            "the image has 32-bit or signed pixels, whose white level is unknown: "
            "save it with 8 or 16 unsigned bits a channel"
        )
    # Pillow's own conversion clips at 255.
    levels = np.round(np.arange(65536) / 257).astype(np.uint8)
    if "transparency" in image.info:
        levels[image.info["transparency"]] = 255
    return Image.fromarray(levels[np.asarray(image)])
