import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.covariance import EmpiricalCovariance
from sklearn.preprocessing import normalize

import oodgate
from oodgate import DataError
from oodgate.fitting import findings
from oodgate.options import DEFAULT_BACKBONE
from tests.helpers import SMALL, accepted_share, files_in, run, write_digits


def test_keeps_its_tpr_labels_well_and_rejects_photos(gate, fresh, photo):
    files = files_in(fresh)
    verdicts = list(gate.classify_many(files))
    accuracy = np.mean([v.label == f.parent.name for v, f in zip(verdicts, files, strict=True)])
    assert 0.91 <= accepted_share(verdicts) <= 0.99
    assert accuracy > 0.9
    assert np.mean([v.confidence for v in verdicts]) == pytest.approx(accuracy, abs=0.05)
    unknown = list(gate.classify_many(photo.crop((x, 0, x + 200, 400)) for x in range(0, 400, 20)))
    assert accepted_share(unknown) == 0
    assert max(v.scores["openmax"] for v in unknown) < 0.5
    assert np.median([v.scores["openmax"] for v in verdicts]) > 0.8


def test_without_shrinkage_it_is_the_paper(tmp_path, photo):
    train = files_in(write_digits(tmp_path / "train", 0, 60, range(10)))
    queries = files_in(write_digits(tmp_path / "fresh", 60, 63, range(10)))
    photo.save(tmp_path / "photo.png")
    queries.append(tmp_path / "photo.png")
    oodgate.fit(tmp_path / "train", tmp_path / "gate", shrinkage=0, dtype="fp32", image_size=96)

    model = timm.create_model(DEFAULT_BACKBONE, pretrained=True, img_size=96).eval()
    config = timm.data.resolve_data_config({"img_size": 96}, model=model)
    transform = timm.data.create_transform(**config)

    def features(files):
        images = torch.stack([transform(Image.open(file).convert("RGB")) for file in files])
        with torch.inference_mode():
            raw = model.forward_head(model.forward_features(images), pre_logits=True)
        return normalize(raw.double().numpy())

    unit, labels = features(train), np.arange(10).repeat(60)
    means = np.stack([unit[labels == label].mean(axis=0) for label in range(10)])
    covariance = EmpiricalCovariance(assume_centered=True).fit(unit - means[labels])
    expected = [-covariance.mahalanobis(row - means).min() for row in features(queries)]

    verdicts = oodgate.Gate.load(tmp_path / "gate").classify_many(queries)
    np.testing.assert_allclose([verdict.score for verdict in verdicts], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("backbone", "size", "width"),
    [
        ("convnext_tiny.fb_in22k_ft_in1k", 64, 768),
        ("vit_small_patch14_dinov2.lvd142m", 70, 384),
        ("mobilenetv3_large_100.ra_in1k", 96, 1280),
    ],
)
def test_other_backbones(backbone, size, width, train, fresh, tmp_path):
    gate = oodgate.fit(
        train, tmp_path / "gate", backbone=backbone, image_size=size, tune=False
    ).gate
    result = run("classify", tmp_path / "gate", fresh / "four", "--device", "cpu")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert (gate.info.features, len(rows), result.stderr) == (width, 70, "")
    assert np.mean([(row["label"], row["decision"]) == ("four", "accept") for row in rows]) > 0.8


def test_the_same_data_gives_the_same_gate(train, gate):
    assert oodgate.fit(train, **SMALL).gate.info.gate == gate.info.gate


def test_val_sets_the_threshold_without_files_that_were_fitted(train, tmp_path):
    val = write_digits(tmp_path, 48, 90)
    report = oodgate.fit(train, val=val, tpr=0.9, **SMALL)
    leaked = report.skipped["also among the fitted images"]
    separate = [file for file in files_in(val) if file not in leaked]
    scores = sorted(verdict.score for verdict in report.gate.classify_many(separate))
    assert len(leaked) == 10
    assert report.gate.info.calibration.threshold == pytest.approx(scores[19], rel=1e-6)
    with pytest.raises(DataError, match="also fitted"):
        oodgate.fit(train, val=train, **SMALL)


def test_one_class(tmp_path, fresh):
    gate = oodgate.fit(write_digits(tmp_path, 0, 100, [0]), **SMALL).gate
    assert accepted_share(gate.classify_many((fresh / "zero").iterdir())) > 0.88
    others = list(gate.classify_many((fresh / "one").iterdir()))
    assert accepted_share(others) < 0.1
    assert (others[0].label, others[0].confidence) == ("zero", 1)


def test_the_summary_names_junk_thin_classes_and_unreadable_files(tmp_path, photo):
    write_digits(tmp_path, 0, 40, range(3))
    write_digits(tmp_path, 0, 3, [7])
    photo.save(tmp_path / "one" / "holiday\x1b[2J.jpg")
    (tmp_path / "two" / "broken.jpg").write_text("not an image")
    report = oodgate.fit(tmp_path, **SMALL)
    assert report.strangest[0].path.name.startswith("holiday")
    for phrase in ["124 fitted", "seven (3)", "broken.jpg", r"holiday\x1b[2J", "95% interval"]:
        assert phrase in str(report)


def test_repeated_shots_are_noticed_and_keep_the_tpr(tmp_path, fresh):
    for file in files_in(write_digits(tmp_path, 0, 20)):
        for gain in (0.9, 0.95, 1.05):
            pixels = np.asarray(Image.open(file)) * gain
            Image.fromarray(pixels.astype(np.uint8)).save(file.with_suffix(f".{gain}.png"))
    report = oodgate.fit(tmp_path, **SMALL)
    assert "`val` from another day" in str(report)
    assert accepted_share(report.gate.classify_many(files_in(fresh))) > 0.9


def test_data_that_cannot_make_a_gate(tmp_path, train):
    write_digits(write_digits(tmp_path, 0, 15, [0, 1]), 0, 1, [9])
    with pytest.raises(DataError, match="fewer: nine"):
        oodgate.fit(tmp_path, **SMALL)
    with pytest.raises(DataError, match=r"lacks \(nine\)"):
        oodgate.fit(train, val=tmp_path, **SMALL)
    for number in range(9):
        (tmp_path / "nine" / f"{number}.jpg").write_text(f"junk {number}")
    with pytest.raises(DataError, match="9 of the 40 images"):
        oodgate.fit(tmp_path, **SMALL)


def test_a_copied_class_folder_does_not_vanish(tmp_path):
    write_digits(tmp_path, 0, 30, [0, 1])
    write_digits(tmp_path, 0, 30, [0], names=["zero copy"])
    with pytest.raises(DataError, match="zero, zero copy"):
        oodgate.fit(tmp_path, **SMALL)


def test_the_summary_doubts_a_wrapped_folder_and_an_unshrunk_small_fit(tmp_path):
    write_digits(tmp_path / "unzipped", 0, 15, [0, 1])
    summary = str(oodgate.fit(tmp_path, shrinkage=0, **SMALL))
    assert "subfolders of unzipped" in summary
    assert "TPR may be far off" in summary


def test_a_fit_that_fails_in_its_summary_writes_nothing(train, tmp_path, monkeypatch):
    monkeypatch.setattr(findings, "class_findings", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        oodgate.fit(train, tmp_path / "gate", **SMALL)
    assert not list(tmp_path.iterdir())


def test_a_second_fit_opens_each_file_only_to_hash_it(tmp_path, monkeypatch):
    files = files_in(write_digits(tmp_path, 0, 12, [0, 1]))
    for file in files:
        Image.fromarray(np.asarray(Image.open(file), np.uint16) * 13).save(file)
    assert oodgate.fit(tmp_path, **SMALL).gate.info.preprocessing.white_level == 4095
    opened, real = Counter(), Path.open
    monkeypatch.setattr(Path, "open", lambda p, *a, **k: opened.update([p]) or real(p, *a, **k))
    assert oodgate.fit(tmp_path, **SMALL).gate.info.preprocessing.white_level == 4095
    # Two synthetic sets shuffle the pixels of up to six images.
    assert sum(opened[file] for file in files) <= len(files) + 6
