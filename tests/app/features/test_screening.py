import numpy as np
import pytest
from PIL import Image

import oodgate
from oodgate import DataError
from oodgate.fitting.training_set import TrainingSet
from tests.helpers import SMALL, accepted_share, files_in
from tests.pictures import scene, write_scenes

COPY = "a re-saved, resized or turned copy of a fitted image"


def exported(image, seed):
    """Stretched, and flipped or turned in each of the eight ways by turns."""
    image = image.resize((100 + 30 * (seed % 3), 100))
    return image.transpose(seed % 8) if seed % 8 < 7 else image


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"), range(30))


@pytest.fixture(scope="module")
def fitted(scenes, tmp_path_factory):
    oodgate.fit(scenes, path := tmp_path_factory.mktemp("gate") / "gate", **SMALL)
    return path


def test_copies_are_left_out_and_named_by_all_three_commands(scenes, fitted, tmp_path):
    write_scenes(write_scenes(tmp_path, range(16), exported, "jpg"), range(100, 120))
    copies = sorted(tmp_path.glob("*/*.jpg"))
    for report in (oodgate.fit(scenes, val=tmp_path, **SMALL), oodgate.calibrate(fitted, tmp_path)):
        assert sorted(report.skipped[COPY]) == copies
        assert report.gate.info.calibration.images == 40
    figures = oodgate.evaluate(fitted, tmp_path)
    assert (figures.known.images, sorted(figures.skipped[COPY])) == (40, list(map(str, copies)))


def test_a_set_of_copies_is_refused_and_such_a_split_goes_unused(scenes, fitted, tmp_path):
    val = write_scenes(tmp_path / "val", range(30), exported, "jpg")
    for command in (oodgate.calibrate, oodgate.evaluate):
        with pytest.raises(DataError, match=r"60 of the 60 .* copies of fitted images"):
            command(fitted, val)
    with pytest.raises(DataError, match="copies of fitted images"):
        oodgate.fit(scenes, val=val, **SMALL)
    write_scenes(tmp_path / "train", range(30))
    report = oodgate.fit(tmp_path, **SMALL)
    assert report.gate.info.calibration.source == "folds"
    assert "val split is unused, since 60 of the 60" in str(report)


@pytest.mark.parametrize("width", [48, 8])
def test_the_images_of_a_fixed_camera_are_no_copies(tmp_path, width):
    def on_the_same_ground(image, seed):
        ground = scene(0, 999)
        ground.paste(image.resize((width, width * 3 // 4)), (56, 42))
        return ground

    train = write_scenes(tmp_path / "a", range(20), on_the_same_ground)
    val = write_scenes(tmp_path / "b", range(20, 40), on_the_same_ground)
    assert not oodgate.fit(train, val=val, **SMALL).skipped


def test_the_versions_of_a_photo_share_a_fold_by_pixels_or_by_name(tmp_path, monkeypatch):
    for folder in write_scenes(tmp_path, range(12)).iterdir():
        for file in list(folder.iterdir()):
            image, stem = Image.open(file), f"{file.stem}_png.rf"
            exported(image, int(file.stem)).save(folder / f"{file.stem}_turned.jpg")
            image.rotate(20).save(folder / f"{stem}.{'a' * 32}.jpg")
            file.rename(folder / f"{stem}.{'b' * 32}.png")
    found, real = [], TrainingSet.training
    monkeypatch.setattr(TrainingSet, "training", lambda *a: found.append(real(*a)) or found[-1])
    oodgate.fit(tmp_path, **SMALL)
    assert not np.ptp(found[0].folds.index.reshape(24, 3), axis=1).any()
    with pytest.raises(DataError, match=r"at least 19 different images .* has 12"):
        oodgate.fit(tmp_path / "boxes", **SMALL)


def lens_cap(seed, level=6):
    noise = np.random.default_rng(seed).normal(level, 2, (120, 160, 3))
    return Image.fromarray(noise.clip(0, 255).astype(np.uint8))


def test_stray_blank_frames_are_left_out_but_a_class_of_them_is_kept(tmp_path):
    write_scenes(tmp_path, range(10))
    strays = [tmp_path / "discs" / f"cap{seed}.png" for seed in range(3)]
    for seed, path in enumerate(strays):
        lens_cap(seed).save(path)
    report = oodgate.fit(tmp_path, **SMALL)
    assert report.skipped == {"a blank frame": strays}
    assert not report.gate.classify(lens_cap(50))

    (tmp_path / "empty").mkdir()
    for seed in range(10, 30):
        lens_cap(seed).save(tmp_path / "empty" / f"{seed}.png")
    gate = oodgate.fit(tmp_path, **SMALL).gate
    verdicts = list(gate.classify_many(map(lens_cap, range(50, 60))))
    assert {verdict.label for verdict in verdicts} == {"empty"}
    assert accepted_share(verdicts) >= 0.8
    # The backbone sees little difference between flat frames, so their colour has to tell.
    grey = gate.classify(lens_cap(50, level=128), tpr=0.97)
    assert grey.score < grey.threshold
    assert grey.scores[grey.detector] == grey.score


def test_a_clump_of_junk_and_a_wrong_label_are_named(train, photo, tmp_path):
    for file in files_in(train):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        (tmp_path / file.parent.name / file.name).symlink_to(file)
    junk = [tmp_path / name / "junk.png" for name in ("one", "two", "three", "four")]
    for shift, path in enumerate(junk):
        photo.crop((5 * shift, 0, 400, 400)).save(path)
    wrong = min((tmp_path / "zero").iterdir())
    wrong = wrong.rename(tmp_path / "one" / wrong.name)
    report = oodgate.fit(tmp_path, **SMALL)
    assert {file.path for file in report.strangest[:4]} == set(junk)
    assert (wrong, "zero") in [file[:2] for file in report.mislabelled]
    assert f"{wrong} looks like zero" in str(report)
