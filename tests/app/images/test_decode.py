import numpy as np
import pytest
from PIL import Image
from timm.data import create_transform

from oodgate.images.decode import decode, open_upright
from oodgate.images.preprocessing import Preprocessing
from tests.app.images.pictures import CENTER, SETTINGS, difference
from tests.helpers import encode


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
@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_extreme_shapes(size, mode):
    preprocessing = CENTER.model_copy(update={"crop_mode": mode})
    pixels = decode(encode(Image.new("RGB", size, "red")), preprocessing)
    assert pixels.shape == (224, 224, 3)
    assert tuple(pixels[111, 111]) == (255, 0, 0)


@pytest.mark.parametrize("file_format", ["JPEG", "BMP"])
def test_a_large_image_is_reduced_first_and_looks_the_same(photo, monkeypatch, file_format):
    large = photo.resize((4000, 3000))
    timms = create_transform(224, normalize=False, **SETTINGS)(large).permute(1, 2, 0).numpy()
    resized, resize = [], Preprocessing.resize
    monkeypatch.setattr(
        Preprocessing, "resize", lambda *call: resized.append(call[1].size) or resize(*call)
    )
    pixels = decode(encode(large, file_format, quality=90), CENTER)
    assert np.abs(pixels.astype(int) - timms).mean() < 1.5
    assert resized == [(1000, 750)]


def test_every_kind_of_source_gives_the_same_pixels(photo, tmp_path):
    data = encode(photo.resize((2000, 1500)), "JPEG")
    (path := tmp_path / "misnamed.png").write_bytes(data)
    with Image.open(path) as image:
        for source in (path, str(path), bytearray(data), memoryview(data), image):
            assert difference(source, data) == 0
        assert np.asarray(image).shape == (1500, 2000, 3)


def test_open_upright_gives_the_whole_picture_and_never_enlarges(photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = encode(photo.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert np.array_equal(open_upright(turned, CENTER, 1000), photo)
    assert np.array_equal(open_upright(turned, CENTER, 320), photo.resize((320, 214)))
    assert open_upright(encode(Image.new("L", (1, 20_000))), CENTER, 64).size == (1, 64)
