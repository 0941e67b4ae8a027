"""8-bit pixels of any mode to sRGB, as a viewer would show them on white."""

import io
from contextlib import suppress
from functools import lru_cache

from PIL import Image, ImageCms

from oodgate.vision.colour_codes import ColourCodes


def to_opaque(image: Image.Image) -> Image.Image:
    """An L, RGB or CMYK image, which can be resized and still matches its colour profile."""
    if image.mode == "La":
        image = image.convert("LA")
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert(mode)
    return image if image.mode in (mode, "CMYK") else image.convert(mode)


def to_srgb(image: Image.Image, profile: bytes | ColourCodes | None) -> Image.Image:
    if isinstance(profile, ColourCodes):
        return profile.to_srgb(image.convert("RGB"))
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
