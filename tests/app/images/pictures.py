"""Small files of the kinds that Pillow does not write, and a way to compare what they show."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms

from oodgate import ImageError
from oodgate.images.decode import decode
from oodgate.images.preprocessing import Preprocessing
from tests.helpers import encode

SETTINGS = {"crop_pct": 0.9, "interpolation": "bicubic", "mean": (0.4, 0.5, 0.6), "std": (1, 1, 1)}
CENTER = Preprocessing(width=224, height=224, crop_mode="center", **SETTINGS)
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"]
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Left, top and the two steps of each Adam7 pass.
PASSES = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]

pillow_heif.register_heif_opener()


def difference(first, second, preprocessing=CENTER):
    return np.abs(decode(first, preprocessing).astype(int) - decode(second, preprocessing)).mean()


def assert_image_error(source, phrase, status):
    with pytest.raises(ImageError, match=phrase) as caught:
        decode(source, CENTER)
    assert caught.value.status == status


def saved(image, file_format, **options):
    """At a high quality, and quickly."""
    quick = {"AVIF": {"speed": 10}, "HEIF": {"enc_params": {"preset": "ultrafast"}}, "WEBP": {}}
    if file_format in ("JPEG", *quick):
        options = {"quality": 90, **quick.get(file_format, {}), **options}
    return encode(image, file_format, **options)


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[ExifTags.Base.Make] = "A camera"
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def chunk(kind, body=b""):
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def png_header(size, depth=8, colour_type=2, interlaced=False):
    fields = struct.pack(">IIBBxxB", *size, depth, colour_type, interlaced)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", fields)


def png(values, depth=16, colour_type=None, *, interlaced=False, before=b"", after=b""):
    """`before` and `after` are chunks around the pixels."""
    values = np.atleast_3d(values).astype(">u2")
    height, width, bands = values.shape
    rows = b""
    for left, top, across, down in PASSES if interlaced else [(0, 0, 1, 1)]:
        for row in values[top::down, left::across]:
            bits = np.unpackbits(row.copy().view(np.uint8)).reshape(-1, 16)[:, -depth:]
            rows += b"\0" + np.packbits(bits).tobytes()
    colour_type = (0, 4, 2, 6)[bands - 1] if colour_type is None else colour_type
    header = png_header((width, height), depth, colour_type, interlaced)
    return header + before + chunk(b"IDAT", zlib.compress(rows)) + after + chunk(b"IEND")


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def with_red_and_blue_swapped(image):
    """The swapped pixels, and the profile under which they show the image."""
    profile = SRGB.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    return Image.merge("RGB", image.split()[::-1]), profile
