import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from oodgate.images.decode import decode, open_upright
from tests.app.images.pictures import (
    CENTER,
    SRGB,
    chunk,
    difference,
    png,
    saved,
    tiff,
    with_red_and_blue_swapped,
)

# The sRGB colour (255, 0, 0), as CSS Color 4 writes it in Display P3.
P3_RED = (234, 51, 35)


def centre(source):
    return decode(source, CENTER)[112, 112].astype(int)


def press_profile():
    """A CMYK profile in which each ink alone, at full strength, prints a neutral mid grey."""
    corners = [({0: 255, 1: 127}.get(n.bit_count(), 0), 128, 128) for n in range(16)]
    ramp, unit = bytes(range(256)), np.eye(3, dtype=int).ravel() << 16
    table = b"mft1" + struct.pack(">4x3Bx9i", 4, 3, 2, *unit)
    table += ramp * 4 + np.uint8(corners).tobytes() + ramp * 3
    header = struct.pack(">I4xI", 144 + len(table), 0x02100000) + b"prtrCMYKLab " + SRGB[24:128]
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_a_profile_is_applied(small, file_format):
    swapped, profile = with_red_and_blue_swapped(small)
    assert difference(saved(swapped, file_format, icc_profile=profile), small) < 4
    assert difference(swapped, small) > 10


def test_a_profile_is_applied_at_sixteen_bits(small):
    swapped, profile = with_red_and_blue_swapped(small)
    values = np.asarray(swapped).astype(np.uint16) * 257
    assert difference(tiff(values, iccprofile=profile), small) < 0.5


@pytest.mark.parametrize("file_format", ["JPEG", "TIFF"])
def test_cmyk_follows_its_profile(file_format):
    cyan = Image.new("CMYK", (32, 32), (255, 0, 0, 0))
    assert np.abs(centre(saved(cyan, file_format)) - (0, 255, 255)).max() <= 2
    assert np.abs(centre(saved(cyan, file_format, icc_profile=press_profile())) - 118).max() <= 3


@pytest.mark.parametrize("profile", [SRGB, b"nonsense", SRGB[:200], press_profile()], ids=len)
def test_a_plain_broken_or_unfitting_profile_changes_nothing(small, profile):
    assert difference(saved(small, "JPEG", icc_profile=profile), saved(small, "JPEG")) == 0


def test_display_p3_named_by_its_codes():
    red = Image.new("RGB", (64, 64), P3_RED)
    avif = saved(red, "AVIF")
    assert b"nclx\0\1" in avif
    for data in (
        png(red, 8, before=chunk(b"cICP", bytes([12, 13, 0, 1]))),
        avif.replace(b"nclx\0\1", b"nclx\0\x0c"),
        saved(red, "HEIF", color_primaries=12, transfer_characteristics=13),
    ):
        assert np.abs(centre(data) - (255, 0, 0)).max() <= 8


@pytest.mark.parametrize(
    ("codes", "colour"),
    [
        ([1, 13, 0, 1], P3_RED),
        ([12, 13, 0, 1], (255, 0, 0)),
        # Unspecified codes and a narrow range are not understood, so the profile applies.
        ([2, 2, 0, 1], P3_RED[::-1]),
        ([1, 13, 0, 0], P3_RED[::-1]),
    ],
)
def test_the_codes_of_a_png_rank_above_its_profile(codes, colour):
    red = Image.new("RGB", (8, 8), P3_RED)
    profile = chunk(b"iCCP", b"Swapped\0\0" + zlib.compress(with_red_and_blue_swapped(red)[1]))
    data = png(red, 8, before=profile + chunk(b"cICP", bytes(codes)))
    assert np.abs(centre(data) - colour).max() <= 8


# ITU-R BT.2408 gives the signals of an 18% grey card and of white paper.
@pytest.mark.parametrize(("transfer", "grey", "paper"), [(16, 0.38, 0.58), (18, 0.38, 0.75)])
def test_hdr_is_shown_with_paper_as_white(transfer, grey, paper):
    codes = chunk(b"cICP", bytes([9, transfer, 0, 1]))
    signals = np.repeat([[[grey], [paper], [1]]], 3, axis=2) * 65535
    shown = np.asarray(open_upright(png(signals, before=codes), CENTER, 3))
    assert np.abs(shown[0].T - np.array([118, 255, 255])).max() <= 18


@pytest.mark.parametrize(
    ("file_format", "mode", "options"),
    [
        *((name, "RGBA", {}) for name in ("PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF")),
        ("WEBP", "RGBA", {"lossless": True}),
        ("PNG", "LA", {}),
        ("TIFF", "LA", {}),
        ("TIFF", "PA", {}),
        ("GIF", "P", {"transparency": 0}),
        *(("PNG", mode, {"transparency": 0}) for mode in ("1", "P", "L", "I;16")),
        ("PNG", "RGB", {"transparency": (0, 0, 0)}),
    ],
)
def test_transparency_lies_on_white(file_format, mode, options):
    assert (decode(saved(Image.new(mode, (64, 64)), file_format, **options), CENTER) == 255).all()


@pytest.mark.parametrize(("bands", "depth"), [(1, 2), (1, 4), (1, 8), (1, 16), (3, 8), (3, 16)])
def test_only_the_transparent_value_of_a_png_turns_white(bands, depth):
    values = np.repeat([[[0], [1], [2**depth - 1]]], bands, axis=2)
    data = png(values, depth, before=chunk(b"tRNS", b"\0\1" * bands))
    assert np.asarray(open_upright(data, CENTER, 3))[0, :, 0].tolist() == [0, 255, 255]


def test_half_transparent_colour_is_half_white():
    straight, premultiplied = np.uint8([[[200, 0, 0, 128]]]), np.uint8([[[100, 0, 0, 128]]])
    palette = chunk(b"PLTE", bytes([200, 0, 0])) + chunk(b"tRNS", bytes([128]))
    for data in (
        png(straight, 8),
        png([[0]], 8, 3, before=palette),
        tiff(straight * np.uint16(257), photometric="rgb", extrasamples=["unassalpha"]),
        tiff(premultiplied, photometric="rgb", extrasamples=["assocalpha"]),
        tiff(premultiplied * np.uint16(257), photometric="rgb", extrasamples=["assocalpha"]),
    ):
        assert np.abs(centre(data) - (227, 127, 127)).max() <= 1
