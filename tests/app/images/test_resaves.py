"""A photo's verdict must not depend on how it was saved."""

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import oodgate
from tests.app.images.pictures import SRGB, exif, png, saved, tiff, with_red_and_blue_swapped
from tests.helpers import SMALL

SCENES = ["china", "flower"]


def shots(scene, count, seed):
    photo = Image.fromarray(load_sample_image(f"{scene}.jpg"))
    corners = np.random.default_rng(seed).integers(0, (300, 160), (count, 2)).tolist()
    return [photo.crop((x, y, x + 320, y + 240)) for x, y in corners]


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for scene in SCENES:
        (root / scene).mkdir()
        for index, shot in enumerate(shots(scene, 25, seed=0)):
            shot.save(root / scene / f"{index}.jpg", quality=90)
    return oodgate.fit(root, **SMALL).gate


@pytest.fixture(params=SCENES)
def original(request):
    return shots(request.param, 1, seed=1)[0]


def test_every_lossless_resave_gets_the_originals_verdict(gate, original):
    values = np.asarray(original).astype(np.uint16)
    sideways = original.transpose(Image.Transpose.ROTATE_90)
    files = [
        *(saved(original, name) for name in ("PNG", "BMP", "TIFF")),
        saved(original, "WEBP", lossless=True),
        saved(original, "TIFF", compression="tiff_lzw"),
        saved(original, "PNG", icc_profile=SRGB),
        saved(original.convert("RGBA"), "PNG"),
        saved(sideways, "PNG", exif=exif(6)),
        saved(sideways, "TIFF", exif=exif(6)),
        png(values * 257, interlaced=True),
        tiff(values << 8),
        tiff(values << 4),
    ]
    assert [gate.classify(data) for data in files] == [gate.classify(original)] * len(files)


def test_every_lossy_resave_gets_its_label_and_a_near_score(gate, original, fresh):
    swapped, profile = with_red_and_blue_swapped(original)
    files = [
        *(saved(original, name) for name in ("JPEG", "WEBP", "AVIF", "HEIF", "GIF")),
        saved(original, "JPEG", progressive=True, quality=75),
        saved(original, "MPO", save_all=True, append_images=[swapped]),
        saved(original.convert("CMYK"), "JPEG"),
        saved(original.transpose(Image.Transpose.ROTATE_270), "HEIF", exif=exif(8)),
        saved(swapped, "JPEG", icc_profile=profile),
        saved(original.resize((3200, 2400)), "JPEG"),
    ]
    expected = gate.classify(original)
    # Near, beside the way from this photo's score to that of an unknown image.
    way = expected.score - gate.classify(min((fresh / "one").iterdir())).score
    for index, verdict in enumerate(gate.classify_many(files)):
        assert verdict.label == expected.label, index
        assert abs(verdict.score - expected.score) < 0.05 * way, index


def test_one_bad_image_does_not_fail_its_neighbours(gate, original):
    good = saved(original, "JPEG")
    results = list(gate.classify_many([good, good[:900], b"", good, b"%PDF-1.7", good]))
    assert [getattr(result, "status", 200) for result in results] == [200, 422, 400, 200, 415, 200]
    assert results[3].label == results[5].label == gate.classify(original).label
