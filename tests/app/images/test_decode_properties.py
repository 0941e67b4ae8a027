import struct
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from oodgate import ImageError
from oodgate.images.decode import decode
from oodgate.images.limits import process_budget
from oodgate.images.preprocessing import Preprocessing
from tests.app.images.pictures import FORMATS, SETTINGS, SRGB, exif, png, saved, tiff

TINY = Preprocessing(width=16, height=16, crop_mode="center", **SETTINGS)
KINDS = [*FORMATS, "progressive", "animated", "lzw", "deep PNG", "deep TIFF"]
seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
# Most of a file's structure is in its first bytes, and sizes break at the extremes.
places = st.integers(0, 300) | st.integers(0, 2**16)
patches = st.binary(min_size=1, max_size=4) | st.sampled_from([bytes(4), b"\xff" * 4, b"\x7f\xff"])
edits = st.lists(st.tuples(places, st.integers(0, 4) | st.none(), patches), min_size=1, max_size=4)


@cache
def sample(kind):
    values = np.random.default_rng(0).integers(0, 4096, (24, 32, 3), np.uint16)
    image = Image.fromarray((values >> 4).astype(np.uint8))
    if kind in FORMATS:
        return saved(image, kind, exif=exif(6), icc_profile=SRGB)
    return {
        "progressive": saved(image, "JPEG", progressive=True),
        "animated": saved(image, "WEBP", save_all=True, append_images=[image.rotate(9)]),
        "lzw": saved(image.convert("RGBA"), "TIFF", compression="tiff_lzw"),
        "deep PNG": png(values),
        "deep TIFF": tiff(values, compression="zlib", tile=(16, 16)),
    }[kind]


def assert_pixels_or_a_refusal(data):
    try:
        pixels = decode(data, TINY)
    except ImageError as error:
        assert error.status in (400, 413, 415, 422)
        assert len(str(error).splitlines()) == 1
    else:
        assert (pixels.shape, pixels.dtype) == ((16, 16, 3), np.uint8)
    assert process_budget().taken == 0


# As outside the tests, Pillow's remarks on damaged tags must not cut the decoding short.
@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("kind", KINDS)
@settings(seeded, max_examples=120)
@given(edits=edits)
def test_a_damaged_file_gives_pixels_or_a_refusal(kind, edits):
    data = bytearray(sample(kind))
    for place, replaced, patch in edits:
        start = place % len(data)
        data[start : start + (len(patch) if replaced is None else replaced)] = patch
    assert_pixels_or_a_refusal(data)


@pytest.mark.filterwarnings("ignore:::PIL")
@settings(seeded, max_examples=300)
@given(st.sampled_from(KINDS), st.integers(0, 64), st.binary(max_size=200))
def test_any_bytes_after_a_files_start_give_pixels_or_a_refusal(kind, length, rest):
    assert_pixels_or_a_refusal(sample(kind)[:length] + rest)


@settings(seeded, max_examples=150)
@given(st.sampled_from([b"II*\0\x08\0\0\0", b"MM\0*\0\0\0\x08", b""]), st.binary(max_size=60))
def test_no_exif_fails_a_picture(start, rest):
    tags = b"Exif\0\0" + start + rest
    data = saved(Image.new("L", (8, 8), 77), "JPEG")
    data = data[:2] + b"\xff\xe1" + struct.pack(">H", len(tags) + 2) + tags + data[2:]
    assert (decode(data, TINY) == 77).all()


@settings(seeded, max_examples=100)
@given(
    st.tuples(*[st.integers(1, 40) | st.integers(1, 400)] * 2),
    st.sampled_from(["1", "L", "P", "RGB", "RGBA"]),
    st.sampled_from(["center", "squash", "border"]),
    st.integers(0, 2**32 - 1),
)
def test_every_lossless_file_of_a_picture_gives_the_same_pixels(size, mode, crop, seed):
    values = np.random.default_rng(seed).integers(0, 256, (*size, 4), np.uint8)
    image = Image.fromarray(values if mode == "RGBA" else values[..., :3]).convert(mode)
    preprocessing = TINY.model_copy(update={"crop_mode": crop})
    expected = decode(image, preprocessing)
    assert expected.shape == (16, 16, 3)
    for file_format in ("PNG", "TIFF", "WEBP"):
        data = saved(image, file_format, lossless=True, method=0)
        assert np.array_equal(decode(data, preprocessing), expected), file_format
