import io
import json
import os
import struct
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oodgate import ImageError, OodgateError
from oodgate.images.decode import decode
from oodgate.images.formats.frame import PillowFrame
from oodgate.images.limits import MIB, Budget, Limits, lift_pillow_limit, process_budget
from oodgate.images.preprocessing import Preprocessing
from tests.app.images.pictures import (
    CENTER,
    FORMATS,
    assert_image_error,
    chunk,
    exif,
    png,
    png_header,
    saved,
    tiff,
)
from tests.helpers import eventually

DOT = Image.new("RGB", (64, 64))
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")


def decode_capped(folder, files, spare_mib, seconds=10):
    """The outcome for each name. A number stands for a sparse file of that length."""
    for name, content in files.items():
        if isinstance(content, int):
            (folder / name).touch()
            os.truncate(folder / name, content)
        else:
            (folder / name).write_bytes(content)
    script = Path(__file__).with_name("capped.py")
    command = [sys.executable, script, str(spare_mib), str(seconds), *files]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")
    return dict(zip(files, map(json.loads, result.stdout.splitlines()), strict=True))


def claiming(file_format, side, mode="RGB", **options):
    """A small file whose header says that it is `side` pixels square."""
    if file_format == "PNG":
        return png_header((side, side), **options) + chunk(b"IDAT", b"x")
    data = saved(DOT.convert(mode), file_format, **options)
    layout = {
        "JPEG": lambda n: struct.pack(">BHH", 8, n, n),
        "WEBP": lambda n: b"\x9d\x01\x2a" + struct.pack("<HH", n, n),
        "AVIF": lambda n: b"ispe" + struct.pack(">4xII", n, n),
        "HEIF": lambda n: b"ispe" + struct.pack(">4xII", n, n),
        "TIFF": lambda n: struct.pack("<HHII", 256, 4, 1, n) + struct.pack("<HHII", 257, 4, 1, n),
        "BMP": lambda n: struct.pack("<III", 40, n, n),
        "GIF": lambda n: struct.pack("<HH", n, n),
    }[file_format]
    assert layout(64) in data
    return data.replace(layout(64), layout(side))


@pytest.fixture
def set_limits(monkeypatch):
    def set_limits(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"OODGATE_{name.upper()}", value)
        process_budget.cache_clear()

    yield set_limits
    process_budget.cache_clear()


@on_linux
def test_each_refusal_comes_before_the_memory_and_time_are_taken(tmp_path):
    jpeg, progressive = saved(DOT, "JPEG"), saved(DOT, "JPEG", progressive=True)
    last_scan = progressive[progressive.rindex(b"\xff\xda") : -2]
    tiled = tiff(np.zeros((16, 16), np.uint16), tile=(16, 16), compression="zlib")
    for tag in (322, 323):
        tiled = tiled.replace(*(struct.pack("<HHII", tag, 4, 1, n) for n in (16, 2**16)))
    cases = {
        "long file": (2**32, "MAX_IMAGE_BYTES"),
        **{f"wide {name}": (claiming(name, 16_000), "MAX_IMAGE_PIXELS") for name in FORMATS},
        **{f"heavy {name}": (claiming(name, 15_000), "MAX_IMAGE_MEMORY") for name in FORMATS[1:]},
        "disposed GIF": (claiming("GIF", 15_000, disposal=2), "MAX_IMAGE_MEMORY"),
        "deep PNG": (claiming("PNG", 10_000, depth=16), "MAX_IMAGE_MEMORY"),
        "progressive": (claiming("JPEG", 15_000, "CMYK", progressive=True), "MEMORY"),
        "strip": (png_header((1, 10**8), 1, 0) + chunk(b"IDAT", b"x"), "MAX_IMAGE_MEMORY"),
        "huge tile": (tiled, "MAX_IMAGE_MEMORY"),
        "many scans": (progressive[:-2] + last_scan * 5000, "scans"),
        "many markers": (jpeg[:2] + b"\xff\xfe\0\2" * 700_000 + jpeg[2:], "tiny pieces"),
        "many chunks": (png([[0]], before=chunk(b"noTe") * 700_000), "tiny pieces"),
    }
    outcomes = decode_capped(tmp_path, {name: data for name, (data, _) in cases.items()}, 64)
    for name, (_, phrase) in cases.items():
        assert outcomes[name]["status"] == 413, (name, outcomes[name])
        assert phrase in outcomes[name]["error"], name
        assert outcomes[name]["taken"] < 24 * MIB, name


@on_linux
def test_bad_files_and_extreme_shapes_take_little(tmp_path):
    files = {
        "empty": (b"", 400),
        "zeros": (10 * MIB, 415),
        "pdf": (b"%PDF-1.7", 415),
        "svg": (b"<svg/>", 415),
        "truncated": (claiming("JPEG", 15_000)[:-9], 422),
        "dot": (saved(DOT.resize((1, 1)), "PNG"), 200),
        "tall": (saved(DOT.resize((1, 20_000)), "PNG"), 200),
        "wide": (saved(DOT.resize((20_000, 1)), "JPEG"), 200),
    }
    outcomes = decode_capped(tmp_path, {name: data for name, (data, _) in files.items()}, 64, 2)
    assert [outcome["status"] for outcome in outcomes.values()] == [s for _, s in files.values()]


@on_linux
def test_a_200_megapixel_jpeg_is_answered_in_little_memory(tmp_path):
    data = saved(Image.new("L", (16_320, 12_240), 90), "JPEG")
    assert decode_capped(tmp_path, {"photo": data}, 64)["photo"]["centre"] == [90, 90, 90]
    # Pillow's own limit, which is lower, is in force here.
    assert (decode(data, CENTER) == 90).all()


@on_linux
def test_no_decode_takes_more_than_it_reserved(tmp_path):
    # Just too narrow to be reduced, which is the costliest case.
    size = 1900, 2600
    colour, glass = Image.new("RGB", size, "teal"), Image.new("RGBA", size, (9, 99, 9, 99))
    deep = np.full((*size, 4), 3001, np.uint16)
    files = {
        **{name: saved(colour, name, exif=exif(6)) for name in FORMATS},
        **{f"glass {name}": saved(glass, name, exif=exif(6)) for name in FORMATS[1:]},
        "progressive": saved(colour.convert("CMYK"), "JPEG", progressive=True),
        "lossless": saved(glass, "WEBP", lossless=True, method=0),
        "animated": saved(glass, "WEBP", save_all=True, append_images=[colour], method=0),
        "deep grey": png(deep[..., 0]),
        "deep glass": tiff(deep, photometric="rgb", compression="zlib", rowsperstrip=size[0]),
        "float": tiff(deep[..., 0] / 4095, compression="zlib"),
    }
    for name, outcome in decode_capped(tmp_path, files, 1024).items():
        assert outcome["status"] == 200, (name, outcome)
        # The libraries' code is paged in, too.
        assert outcome["taken"] < outcome["reserved"] + 8 * MIB, name


def test_the_defaults_admit_what_phones_make(monkeypatch):
    def stop_before_decoding(_, amount):
        with reserve(process_budget(), amount):
            raise ImageError("admitted")

    reserve = Budget.reserve
    monkeypatch.setattr(Budget, "reserve", stop_before_decoding)
    assert_image_error(claiming("JPEG", 14_200, progressive=True), "admitted", 422)
    for file_format in ("HEIF", "AVIF", "WEBP", "PNG"):
        assert_image_error(claiming(file_format, 7100), "admitted", 422)


def test_importing_and_decoding_change_nothing_in_pillow():
    script = """
import pkgutil, sys
from PIL import Image, ImageFile
Image.init()
modules = [module for name, module in sys.modules.items() if name.startswith("PIL.")]
before = [(module, name, value) for module in modules for name, value in vars(module).items()]
import oodgate.images
for found in pkgutil.walk_packages(oodgate.images.__path__, "oodgate.images."):
    __import__(found.name)
with oodgate.images.opening.opened(sys.stdin.buffer.read()) as frame:
    frame.load()
assert not [name for module, name, value in before if getattr(module, name) is not value]
"""
    subprocess.run([sys.executable, "-c", script], input=saved(DOT, "TIFF"), check=True)


def test_the_host_programs_pixel_limit_is_not_changed_nor_needlessly_applied(monkeypatch):
    files = [saved(DOT, name) for name in FORMATS if name != "TIFF"]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    for data in [*files, tiff(np.zeros((64, 64), np.uint16))]:
        assert decode(data, CENTER).max() < 3
        with pytest.raises(Image.DecompressionBombError):
            Image.open(io.BytesIO(data))


def test_where_pillow_applies_its_limit_the_refusal_names_it(monkeypatch):
    files = [
        saved(DOT, "TIFF"),
        saved(DOT, "WEBP", save_all=True, append_images=[Image.new("RGB", DOT.size, "red")]),
        # Its frame is larger than its canvas.
        saved(DOT, "GIF").replace(struct.pack("<HH", 64, 64), struct.pack("<HH", 1, 1), 1),
    ]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    for data in files:
        assert_image_error(data, "raise PIL.Image.MAX_IMAGE_PIXELS, which is 100", 413)
    # Up to twice its limit Pillow only warns, and these tests turn warnings into errors.
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 3000)
    assert_image_error(files[0], "MAX_IMAGE_PIXELS, which is 3,000", 413)
    lift_pillow_limit()
    assert all(decode(data, CENTER).max() < 3 for data in files)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_image_bytes", "1MiB"),
        ("max_image_pixels", "3000000"),
        ("max_image_memory", "32MiB"),
        ("max_decode_memory", "35000000"),
    ],
)
def test_each_limit_is_set_by_its_variable(set_limits, name, value):
    data = saved(DOT.resize((2000, 2000)), "BMP")
    assert not decode(data, CENTER).any()
    set_limits(**{name: value})
    assert_image_error(data, f"raise OODGATE_{name.upper()}", 413)


def test_a_bad_variable_is_named_and_no_image_is_blamed(set_limits):
    set_limits(max_image_pixels="plenty")
    with pytest.raises(OodgateError, match="OODGATE_MAX_IMAGE_PIXELS cannot be 'plenty'") as caught:
        decode(DOT, CENTER)
    assert not isinstance(caught.value, ImageError)


def test_decodes_in_progress_share_one_budget(set_limits, monkeypatch):
    set_limits(max_decode_memory="64MiB")
    good = saved(DOT.resize((1500, 1500)), "PNG")
    taken, resize = [], Preprocessing.resize
    monkeypatch.setattr(
        Preprocessing, "resize", lambda *call: taken.append(process_budget().taken) or resize(*call)
    )
    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(decode, data, CENTER) for data in [good, good[:-99]] * 12]
    assert [future.exception() is None for future in futures] == [True, False] * 12
    assert 16 * MIB < max(taken) <= 64 * MIB
    assert process_budget().taken == 0


def test_a_large_image_is_not_overtaken_for_ever():
    budget, order = Budget(Limits(max_decode_memory=100 * MIB)), []

    def take(amount):
        with budget.reserve(amount * MIB):
            order.append(amount)

    with ThreadPoolExecutor(2) as pool, budget.reserve(50 * MIB):
        pool.submit(take, 100)
        eventually(lambda: len(budget._queue) == 1)
        pool.submit(take, 1)
        eventually(lambda: len(budget._queue) == 2)
        assert not order
    assert order == [100, 1]


def test_a_kept_error_keeps_no_pixels(monkeypatch):
    frames, load = [], PillowFrame.load
    monkeypatch.setattr(PillowFrame, "load", lambda it: frames.append(weakref.ref(it)) or load(it))
    with pytest.raises(ImageError) as kept:
        decode(saved(DOT, "BMP")[:-9], CENTER)
    assert kept.value.status == 422
    assert [frame() for frame in frames] == [None]
