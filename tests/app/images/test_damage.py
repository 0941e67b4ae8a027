"""A file with data missing is refused, and a whole file with a harmless flaw is read."""

import io
import itertools
import re

import numpy as np
import pytest
from imagecodecs import jpeg8_encode
from PIL import Image, ImageFile

from oodgate.images.decode import decode
from tests.app.images.pictures import (
    CENTER,
    FORMATS,
    assert_image_error,
    chunk,
    difference,
    png,
    saved,
    tiff,
)

END, SCAN = b"\xff\xd9", b"\xff\xda"
RESTART = re.compile(rb"\xff[\xd0-\xd7]")


def with_odd_sampling(photo):
    """A valid file whose sampling has no name in simplejpeg. Its blocks are out of place."""
    data = saved(photo.resize((512, 512)), "JPEG", keep_rgb=True)
    # Half as high again, and with two bands at half the resolution, it takes as many blocks.
    header = b"\2\0\2\0\3R\x11\0G\x11\0B\x11\0"
    assert header in data
    return data.replace(header, b"\3\0\2\0\3R\x12\0G\x11\0B\x11\0")


JPEGS = {
    "baseline": lambda photo: saved(photo, "JPEG"),
    "progressive": lambda photo: saved(photo, "JPEG", progressive=True),
    "restarts": lambda photo: saved(photo, "JPEG", restart_marker_rows=1),
    "progressive restarts": lambda photo: saved(
        photo, "JPEG", progressive=True, restart_marker_blocks=50
    ),
    "reduced": lambda photo: saved(photo.resize((2096, 2000)), "JPEG"),
    "grey": lambda photo: saved(photo.convert("L"), "JPEG"),
    "CMYK": lambda photo: saved(photo.convert("CMYK"), "JPEG"),
    "odd sampling": with_odd_sampling,
    "lossless": lambda photo: jpeg8_encode(np.asarray(photo), lossless=True),
}


def inserted(data, position, extra):
    return data[:position] + extra + data[position:]


def with_junk_in_first_interval(data):
    restart = RESTART.search(data, data.index(SCAN))
    return inserted(data, restart.start(), b"some stray bytes") if restart else data


FLAWS = {
    "none": lambda data: data,
    "junk in the header": lambda data: inserted(data, data.index(SCAN), b"junk"),
    "junk before the last scan": lambda data: inserted(data, data.rindex(SCAN), b"junk" * 5),
    "junk before a restart": with_junk_in_first_interval,
    "unknown JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\3"),
    "unknown Adobe transform": lambda data: inserted(
        data, 2, b"\xff\xee\0\x0eAdobe\0d\0\0\0\0\x09" * (b"JFIF" in data)
    ),
    "zeros in the scan header": lambda data: data.replace(b"\3\x11\0\x3f\0", b"\3\x11\0\0\0"),
}


@pytest.fixture(scope="module", params=JPEGS)
def jpeg(request, photo):
    return JPEGS[request.param](photo)


def test_a_whole_jpeg_gives_pillows_pixels(jpeg):
    with Image.open(io.BytesIO(jpeg)) as image:
        image.draft(None, (496, 496))
        assert difference(jpeg, image.copy()) == 0


def test_a_whole_jpeg_is_read_despite_harmless_flaws(jpeg):
    body = jpeg.removesuffix(END)
    endings = [b"", b"\xff", bytes(3000), bytes(3000) + END, b"junk" * 9 + END, END + jpeg]
    expected = decode(jpeg, CENTER)
    for name, flaw in FLAWS.items():
        assert np.array_equal(decode(flaw(jpeg), CENTER), expected), name
    for ending in endings:
        assert np.array_equal(decode(body + ending, CENTER), expected), ending[:9]


@pytest.mark.parametrize("flaw", FLAWS.values(), ids=FLAWS)
def test_no_harmless_flaw_hides_missing_data(jpeg, flaw):
    data = flaw(jpeg)
    for share in (0.3, 0.6, 0.9):
        start = int(share * len(data))
        for rest in (b"", END, data[start + len(data) // 20 :]):
            assert_image_error(data[:start] + rest, "truncated or damaged", 422)


def test_a_progressive_jpeg_without_some_of_its_scans(photo):
    data = JPEGS["progressive"](photo)
    starts = [found.start() for found in re.finditer(SCAN, data)]
    for start in starts:
        assert_image_error(data[:start] + END, "truncated", 422)
    for start, stop in itertools.pairwise(starts):
        assert_image_error(data[:start] + data[stop:], "truncated", 422)


def test_arithmetic_coding_needs_its_end_marker(small):
    # Any bytes are valid in this coding.
    data = saved(small, "JPEG").replace(b"\xff\xc0\0\x11", b"\xff\xc9\0\x11")
    assert_image_error(data[: len(data) // 2], "end marker is missing", 422)


def test_a_cut_jpeg_is_refused_though_another_follows(small):
    data = saved(small, "MPO", save_all=True, append_images=[small])
    assert_image_error(data[: len(data) // 3] + data[data.index(END) + 2 :], "truncated", 422)


@pytest.mark.parametrize("host_fills_in", [False, True])
@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        *((name, {}) for name in FORMATS),
        ("HEIF", {"tile_size": 64}),
        ("WEBP", {"lossless": True}),
        ("TIFF", {"compression": "tiff_lzw"}),
    ],
)
def test_a_cut_or_a_hole_in_any_format(small, monkeypatch, file_format, options, host_fills_in):
    data = saved(small, file_format, **options)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", host_fills_in)
    assert difference(data, small) < 7
    ending = {"JPEG": END, "PNG": chunk(b"IEND"), "GIF": b"\0;"}.get(file_format, b"")
    for length in (30, len(data) // 2, len(data) * 9 // 10):
        assert_image_error(data[:length], "truncated", 422)
    # With this set, Pillow also hides what its decoders find wrong in the middle of a file.
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", False)
    for rest in (ending, data[len(data) * 3 // 4 :]):
        assert_image_error(data[: len(data) // 2] + rest, "truncated", 422)


def test_cut_files_of_sixteen_bits(small):
    values = np.asarray(small).astype(np.uint16) * 257
    for data in (png(values), tiff(values), tiff(values, compression="zlib", tile=(64, 64))):
        assert_image_error(data[: len(data) * 9 // 10], "truncated", 422)
