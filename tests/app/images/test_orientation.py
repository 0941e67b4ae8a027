import numpy as np
import pytest
from PIL import ImageOps

from tests.app.images.pictures import chunk, difference, exif, png, saved, tiff


def upright(image, orientation):
    tagged = image.copy()
    tagged.info["exif"] = exif(orientation)
    return ImageOps.exif_transpose(tagged)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_in_each_format(small, file_format, orientation):
    data = saved(small, file_format, exif=exif(orientation, "<>"[orientation % 2]))
    assert difference(data, upright(small, orientation)) < 4


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_at_sixteen_bits(small, orientation):
    values = np.asarray(small).astype(np.uint16) * 257
    for data in (
        png(values, after=chunk(b"eXIf", exif(orientation)[6:])),
        tiff(values, extratags=[(274, "H", 1, orientation)]),
    ):
        assert difference(data, upright(small, orientation)) == 0


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "broken", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\xff\xff\xff\x7f", exif(6)[:20], exif(9)]
)
def test_broken_exif_does_not_fail_a_picture(small, file_format, broken):
    assert difference(saved(small, file_format, exif=broken), saved(small, file_format)) == 0


@pytest.mark.parametrize("file_format", ["JPEG", "AVIF", "HEIF"])
def test_damage_to_other_tags_does_not_hide_the_orientation(small, file_format):
    data = saved(small, file_format, exif=exif(6))
    make = b"\x0f\x01\x02\0\x09\0\0\0"
    assert make in data
    assert difference(data.replace(make, make[:4] + b"\xff" * 4), upright(small, 6)) < 4


def test_a_broken_pointer_to_exif_does_not_fail_a_tiff(small):
    data = tiff(np.asarray(small), extratags=[(34666, "I", 1, 2**31)])
    data = data.replace((34666).to_bytes(2, "little") + b"\4\0", b"\x69\x87\4\0", 1)
    assert difference(data, small) == 0
