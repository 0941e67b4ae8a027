import io
import os
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from oodgate.images.decode import open_upright
from tests.app.images.pictures import (
    CENTER,
    assert_image_error,
    chunk,
    difference,
    png,
    saved,
    tiff,
)


@pytest.mark.parametrize(
    ("file_format", "mode", "options", "most"),
    [
        ("JPEG", "RGB", {"progressive": True}, 4),
        ("JPEG", "RGB", {"keep_rgb": True}, 4),
        ("JPEG", "L", {}, 3),
        ("JPEG", "CMYK", {}, 4),
        ("WEBP", "RGB", {}, 4),
        ("WEBP", "RGB", {"lossless": True}, 0),
        ("AVIF", "RGB", {}, 4),
        ("AVIF", "L", {"subsampling": "4:0:0"}, 3),
        ("HEIF", "RGB", {}, 4),
        ("HEIF", "RGB", {"tile_size": 64}, 4),
        ("HEIF", "L", {}, 3),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}, 0),
        ("TIFF", "RGB", {"compression": "jpeg", "quality": 95}, 4),
        ("TIFF", "RGB", {"big_tiff": True}, 0),
        ("TIFF", "1", {"compression": "group4"}, 0),
        ("TIFF", "P", {}, 0),
        ("TIFF", "CMYK", {}, 0.1),
        ("TIFF", "LAB", {}, 1),
        ("BMP", "RGB", {}, 0),
        ("BMP", "P", {}, 0),
        ("BMP", "1", {}, 0),
        ("GIF", "P", {}, 0),
        ("GIF", "L", {}, 0),
    ],
)
def test_each_kind_of_file_shows_its_picture(small, file_format, mode, options, most):
    image = small.convert(mode)
    assert difference(saved(image, file_format, **options), image.convert("RGB")) <= most


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("bands", "depth"),
    [(1, 1), (1, 2), (1, 4), *((bands, depth) for bands in (1, 2, 3, 4) for depth in (8, 16))],
)
def test_png_of_every_colour_type_and_depth(bands, depth, interlaced, caplog):
    white = 2**depth - 1
    values = np.random.default_rng(0).integers(0, white + 1, (21, 30, bands))
    colour, alpha = values / white, 1
    if bands % 2 == 0:
        colour, alpha = colour[..., :-1], colour[..., -1:]
    shown = open_upright(png(values, depth, interlaced=interlaced), CENTER, 30)
    assert np.abs(shown - 255 * (colour * alpha + 1 - alpha)).max() <= 2
    assert not caplog.text


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_png_with_a_palette(depth):
    random = np.random.default_rng(0)
    palette = random.integers(0, 256, (2**depth, 3), np.uint8)
    indices = random.integers(0, 2**depth, (21, 30))
    data = png(indices, depth, 3, before=chunk(b"PLTE", palette.tobytes()))
    assert np.array_equal(open_upright(data, CENTER, 30), palette[indices])


def test_long_or_damaged_notes_do_not_fail_a_png(small):
    notes = chunk(b"zTXt", b"XMP\0\0" + zlib.compress(bytes(5_000_000)))
    notes += chunk(b"tEXt", b"Author\0")[:-1] + b"?" + chunk(b"iCCP", b"Profile\0\0nonsense")
    assert difference(png(small, 8, before=notes, after=notes), small) == 0


def test_tiled_and_planar_tiffs(small):
    planes = np.moveaxis(np.asarray(small), 2, 0)
    assert difference(tiff(np.asarray(small), tile=(64, 64), compression="zlib"), small) == 0
    assert difference(tiff(planes, photometric="rgb", planarconfig="separate"), small) == 0


def test_a_heic_of_ten_bits(small):
    for mode, image in [("RGB;16", small), ("L;16", small.convert("L"))]:
        values = np.asarray(image).astype(np.uint16) * 257
        file = pillow_heif.from_bytes(mode, image.size, values.tobytes())
        file.save(data := io.BytesIO(), quality=90)
        assert difference(data.getvalue(), image) < 4


@pytest.mark.parametrize("file_format", ["MPO", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF"])
def test_the_first_of_several_frames(small, file_format):
    others = [ImageOps.invert(small), ImageOps.flip(small)]
    data = saved(small, file_format, save_all=True, append_images=others, disposal=2)
    assert difference(data, small) < 7


@pytest.mark.parametrize(
    ("data", "phrase", "status"),
    [
        (b"", "empty", 400),
        (b"a note", "not a readable image: use one of JPEG", 415),
        (b"P6 1 1 255 abc", "not a readable image", 415),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not a readable image", 415),
        (b"%PDF-1.7\n", "a PDF", 415),
        (b'\xef\xbb\xbf<?xml version="1.0"?>\n<!-- a logo -->\n<svg width="9"/>', "an SVG", 415),
        (b"<!DOCTYPE html><title>Not found</title><svg/>", "a web page", 415),
        (b"\0\0\0\x14ftypqt  \0\0\0\0qt  ", "a video", 415),
        (b"\xff\x0a\0\0", "JPEG XL", 415),
    ],
)
def test_what_is_no_image_is_named(data, phrase, status):
    assert_image_error(data, phrase, status)


def test_a_tiff_that_is_no_plain_picture_is_named():
    bands = np.zeros((9, 9, 6), np.uint16)
    assert_image_error(tiff(bands, photometric="minisblack", planarconfig="contig"), "bands", 415)
    dng_version = (50706, "B", 4, (1, 4, 0, 0))
    assert_image_error(tiff(bands[..., 0], extratags=[dng_version]), "raw file", 415)


def test_heic_without_its_extra_names_it(small, monkeypatch):
    data = saved(small, "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert_image_error(data, r"oodgate\[heic\]", 415)


def test_what_is_no_file_is_named(small, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert_image_error(tmp_path / "absent.jpg", "No such file", 422)
    assert_image_error(tmp_path / "pipe", "not a file", 422)
    assert_image_error(tmp_path, "not a file", 422)
    assert_image_error(np.asarray(small), "Image.fromarray", 422)
    assert_image_error(Image.new("RGB", (0, 5)), "no pixels", 422)
