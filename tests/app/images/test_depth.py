import io

import numpy as np
import pytest
from PIL import Image

import oodgate
from oodgate.images.decode import decode
from oodgate.images.white_level import choose_white_level
from tests.app.images.pictures import CENTER, assert_image_error, difference, png, saved, tiff
from tests.helpers import SMALL, files_in, write_digits

WRITERS = {
    "png": png,
    "interlaced png": lambda values: png(values, interlaced=True),
    "tiff": tiff,
    "big-endian tiff": lambda values: tiff(values, byteorder=">"),
    "lzw bigtiff": lambda values: tiff(values, bigtiff=True, compression="lzw", predictor=True),
}


def from_sensor(image, bits):
    """The image's 8 bits, with noise below them."""
    values = np.asarray(image).astype(np.uint16) << (bits - 8)
    return values | np.random.default_rng(0).integers(0, 2 ** (bits - 8), values.shape, np.uint16)


def fitted(level):
    return CENTER.model_copy(update={"white_level": level})


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_data_of_any_depth_in_a_16_bit_file_shows_the_same_picture(small, mode, write):
    image = small.convert(mode)
    for bits in (8, 10, 12, 14, 16):
        assert difference(write(from_sensor(image, bits)), image) == 0


def test_other_layouts_of_deep_tiffs(small):
    grey, planes = small.convert("L"), np.moveaxis(from_sensor(small, 12), 2, 0)
    assert difference(tiff(planes, photometric="rgb", planarconfig="separate"), small) == 0
    assert difference(tiff(~from_sensor(grey, 16), photometric="miniswhite"), grey) == 0
    assert difference(tiff(from_sensor(grey, 12).astype(np.int32)), grey) == 0
    assert difference(tiff(np.asarray(small, np.float32) / 255, photometric="rgb"), small) == 0
    assert difference(saved(grey.convert("F"), "TIFF"), grey) == 0
    inks = from_sensor(small.convert("CMYK"), 16)
    assert difference(tiff(inks, photometric="separated"), small) < 0.1


@pytest.mark.parametrize("opaque", [4095, 65535])
def test_12_bit_colour_beside_an_alpha_of_either_range(small, opaque):
    values = np.dstack([from_sensor(small, 12), np.full(small.size[::-1], opaque)])
    assert difference(png(values), small) == 0


def test_pillow_images_keep_their_depth(small):
    grey = small.convert("L")
    assert difference(Image.fromarray(from_sensor(grey, 12)), grey) == 0
    assert difference(Image.open(io.BytesIO(png(from_sensor(small, 12)))), small) == 0


@pytest.mark.parametrize("values", [[-40.5, 20.25], [0.5, 300.5], [0, np.nan], [0, 1e6]])
def test_values_without_a_white_level_are_refused(values):
    assert_image_error(tiff(np.float32([values])), "white level is unknown", 422)


def test_a_dark_shot_stays_dark_under_the_fitted_level(small):
    dark = small.point(lambda value: value // 5)
    data = png(from_sensor(dark, 12))
    assert difference(data, dark, fitted(4095)) == 0
    assert decode(data, CENTER).mean() > 3 * decode(dark, CENTER).mean()


def test_a_picture_over_the_fitted_level_is_not_clipped(small):
    assert difference(png(from_sensor(small, 16)), small, fitted(4095)) == 0


FAULTS = {
    "one saturated pixel": (np.s_[40, 50], 65535),
    "one warm pixel in a corner": (np.s_[0, 0], 5000),
    "scattered hot pixels": (np.s_[::25, ::30], 30_001),
    "a hot cluster": (np.s_[40:42, 50:52], 50_001),
    "a saturated spot": (np.s_[40:45, 50:55], 65535),
}


@pytest.mark.parametrize(("place", "value"), FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_few_hot_pixels_are_clipped_and_move_no_level(small, tmp_path, mode, place, value):
    shown, values = np.array(small.convert(mode)), from_sensor(small.convert(mode), 12)
    shown[place], values[place] = 255, value
    (path := tmp_path / "shot").write_bytes(png(values))
    assert choose_white_level([path]) == 4095
    for level in (None, 4095):
        assert difference(path, Image.fromarray(shown), fitted(level)) == 0


@pytest.mark.parametrize(("side", "value"), [(3, 40_001), (12, 40_001), (8, 65535)])
def test_a_small_bright_object_on_a_dark_field_sets_the_level(tmp_path, side, value):
    values = np.random.default_rng(0).integers(100, 900, (600, 600), np.uint16)
    empty = png(values)
    values[300 : 300 + side, 300 : 300 + side] = value
    (path := tmp_path / "shot").write_bytes(png(values))
    assert choose_white_level([path]) == 65535
    assert difference(path, Image.fromarray((values >> 8).astype(np.uint8))) == 0
    assert decode(empty, fitted(65535)).max() <= 3


def test_a_point_of_light_keeps_its_brightness_under_the_fitted_level():
    values = np.full((224, 224), 201, np.uint16)
    values[100, 100] = 3001
    shown = Image.fromarray((values >> 4).astype(np.uint8))
    assert difference(png(values), shown, fitted(4095)) == 0


def test_a_saturated_pixel_neither_hides_nor_feigns_a_widened_picture(small):
    dark = np.asarray(small.convert("L")) // 20
    for shown, factor in [(dark, 256), (np.full_like(dark, 128), 16)]:
        values = shown.astype(np.uint16) * factor
        shown[9, 9], values[9, 9] = 255, 65535
        assert difference(png(values), Image.fromarray(shown)) == 0


@pytest.mark.parametrize("factor", [256, 257])
@pytest.mark.parametrize("level", [None, 4095])
def test_a_widened_8_bit_picture_is_itself_however_dark(small, factor, level):
    dark = small.point(lambda value: value // 20)
    assert difference(png(np.asarray(dark, np.uint16) * factor), dark, fitted(level)) == 0


@pytest.mark.parametrize(
    ("peaks", "level"),
    [
        ([], None),
        ([900, 4000, 200], 4095),
        ([900, 1000], 1023),
        ([4000] * 20 + [60_000], 4095),
        ([4000] * 20 + [12_000, 60_000], 65535),
        ([4000, 60_000], 65535),
    ],
)
def test_one_white_level_is_chosen_for_a_dataset(small, tmp_path, peaks, level):
    others = [saved(small, "JPEG"), saved(small, "PNG"), saved(small, "TIFF"), b"II*\0", b""]
    widened = png(np.uint16([[0, 65535]]))
    shots = [(png, tiff)[n % 2](np.uint16([[1, peak]])) for n, peak in enumerate(peaks)]
    for index, data in enumerate([*others, widened, *shots]):
        (tmp_path / str(index)).write_bytes(data)
    assert choose_white_level([*tmp_path.iterdir(), tmp_path / "absent"]) == level


def test_the_gate_keeps_the_level_that_fit_used(tmp_path):
    for path in files_in(write_digits(tmp_path / "data", 0, 12, [0, 1])):
        with Image.open(path) as image:
            dark = image.point(lambda value: value // 5)
            data = png(from_sensor(image, 12))
        path.write_bytes(data)
    oodgate.fit(tmp_path / "data", tmp_path / "gate", **SMALL)
    gate = oodgate.Gate.load(tmp_path / "gate")
    assert gate.info.preprocessing.white_level == 4095
    assert gate.classify(png(from_sensor(dark, 12))) == gate.classify(dark)
