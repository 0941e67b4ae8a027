import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps
from timm.data import create_transform

from oodgate import ImageError
from oodgate.vision.decode import decode, open_upright
from oodgate.vision.preprocessing import Preprocessing
from tests.helpers import encode

SETTINGS = {"crop_pct": 0.9, "interpolation": "bicubic", "mean": (0.4, 0.5, 0.6), "std": (1, 1, 1)}
CENTER = Preprocessing(width=224, height=224, crop_mode="center", **SETTINGS)


def difference(first, second):
    return np.abs(decode(first, CENTER).astype(int) - decode(second, CENTER)).mean()


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize(("width", "height"), [(224, 224), (160, 96)])
def test_pixels_are_exactly_timms(photo, mode, width, height):
    ours = Preprocessing(width=width, height=height, crop_mode=mode, **SETTINGS)
    timms = create_transform((3, height, width), crop_mode=mode, normalize=False, **SETTINGS)
    for size in [(640, 427), (333, 500), (64, 64), (248, 301), (401, 400), (90, 31)]:
        image = photo.resize(size)
        assert np.array_equal(decode(encode(image), ours), timms(image).permute(1, 2, 0))


def test_a_panorama_is_cropped_like_any_image(photo):
    wide = photo.resize((3000, 200))
    timms = create_transform(224, normalize=False, **SETTINGS)(wide).permute(1, 2, 0).numpy()
    assert np.abs(decode(wide, CENTER).astype(int) - timms).max() <= 2


@pytest.mark.parametrize("size", [(1, 1), (1, 20_000), (20_000, 1)])
def test_extreme_shapes(size):
    assert (decode(encode(Image.new("RGB", size, "red")), CENTER) == (255, 0, 0)).all()


def test_a_large_jpeg_is_decoded_small_and_looks_the_same(photo, monkeypatch):
    data = encode(photo.resize((4000, 3000)), "JPEG", quality=90)
    with Image.open(io.BytesIO(data)) as whole:
        assert 0 < difference(data, whole) < 1.5
        assert whole.size == (4000, 3000)
    decoded, resize = [], Preprocessing.resize
    monkeypatch.setattr(
        Preprocessing, "resize", lambda *call: decoded.append(call[1].size) or resize(*call)
    )
    decode(data, CENTER)
    assert decoded == [(1000, 750)]


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(photo, file_format, orientation):
    tagged = photo.resize((320, 214))
    tagged.getexif()[0x0112] = orientation
    data = encode(tagged, file_format, exif=tagged.getexif().tobytes())
    tagged.getexif()[0x0112] = orientation
    assert difference(data, ImageOps.exif_transpose(tagged)) < 6


def test_broken_exif_and_profiles_are_ignored(photo):
    broken = encode(photo, "JPEG", exif=b"Exif\0\0nonsense", icc_profile=b"nonsense")
    assert difference(broken, encode(photo, "JPEG")) == 0


def test_a_colour_profile_is_applied(photo):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = (
        srgb.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    )
    swapped = Image.merge("RGB", photo.split()[::-1])
    assert difference(encode(swapped, icc_profile=red_for_blue), photo) < 0.5


def test_other_modes_match_their_plain_picture(photo):
    grey = photo.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert difference(encode(deep), grey) == difference(encode(deep, "TIFF"), grey) == 0
    assert difference(encode(photo.convert("CMYK"), "JPEG", quality=95), photo) < 2
    assert difference(encode(photo.quantize(), "GIF"), photo.quantize().convert("RGB")) == 0


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGBA", {}),
        ("LA", {}),
        ("P", {"transparency": 0}),
        ("L", {"transparency": 0}),
        ("I;16", {"transparency": 0}),
        ("RGB", {"transparency": (0, 0, 0)}),
    ],
)
def test_transparency_lies_on_white(mode, options):
    assert (decode(encode(Image.new(mode, (30, 30)), **options), CENTER) == 255).all()


def test_bad_images_say_what_is_wrong(photo, tmp_path):
    for source, phrase, status in [
        (b"", "empty", 400),
        (b"%PDF-1.7", "not a readable image", 415),
        (encode(photo, "PPM"), "not a readable image", 415),
        (encode(photo, "JPEG")[:5000], "damaged", 422),
        (encode(Image.new("1", (16_000, 16_000))), "too many pixels", 413),
        (encode(photo.convert("F"), "TIFF"), "white level", 422),
        (tmp_path / "absent.jpg", "No such file", 422),
    ]:
        with pytest.raises(ImageError, match=phrase) as caught:
            decode(source, CENTER)
        assert caught.value.status == status


def test_open_upright_gives_the_whole_picture_and_never_enlarges(photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = encode(photo.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert np.array_equal(open_upright(turned, CENTER, 1000), photo)
    assert np.array_equal(open_upright(turned, CENTER, 320), photo.resize((320, 214)))
    assert open_upright(encode(Image.new("L", (1, 20_000))), CENTER, 64).size == (1, 64)
