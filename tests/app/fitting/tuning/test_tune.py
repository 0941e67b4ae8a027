import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file

import oodgate
from oodgate import BackboneError, DataError, Gate, cache
from oodgate.backbone.lookup import find_backbone
from oodgate.backbone.network import build_network
from oodgate.fitting.tuning import decision, recipe, tune
from oodgate.fitting.tuning.tail import Tail
from oodgate.fitting.tuning.trainer import Trainer
from tests.helpers import (
    SMALL,
    accepted_share,
    encode,
    eventually,
    files_in,
    run,
    serving,
    write_digits,
)
from tests.servers import variables

TINY = {"backbone": "vit_tiny_patch16_224.augreg_in21k_ft_in1k", "image_size": 64}


@pytest.fixture(scope="module")
def tuned(train, tmp_path_factory):
    path = tmp_path_factory.mktemp("tuned") / "gate.safetensors"
    return path, oodgate.fit(train, path, **TINY)


def figures(gate, fresh):
    files = files_in(fresh)
    verdicts = list(gate.classify_many(files))
    right = [v.label == file.parent.name for v, file in zip(verdicts, files, strict=True)]
    return accepted_share(verdicts), np.mean(right)


def test_a_tuned_gate_keeps_its_tpr_and_lets_fewer_look_alikes_through(
    tuned, train, fresh, photo, tmp_path
):
    gate, frozen = Gate.load(tuned[0]), oodgate.fit(train, tune=False, **TINY).gate
    (tpr, accuracy), (_, before) = figures(gate, fresh), figures(frozen, fresh)
    near = files_in(write_digits(tmp_path, 0, 40, range(5, 10)))
    shares = [accepted_share(each.classify_many(near)) for each in (gate, frozen)]
    assert 0.91 <= tpr <= 0.99
    assert accuracy >= before - 0.01
    assert shares[0] < 0.8 * shares[1]
    assert accepted_share(gate.classify_many([photo, Image.new("RGB", (64, 64))])) == 0
    assert "is tuned on 250 images at 64 px; it labels" in str(tuned[1])
    assert gate.classify(near[0]) == tuned[1].gate.classify(near[0])


def test_the_file_holds_only_the_changes_and_needs_its_base(tuned, tmp_path, monkeypatch):
    tensors = load_file(tuned[0])
    changed = {name.split("/")[2] for name in tensors if name.startswith("tuning/")}
    assert {name.split(".")[1] for name in changed if "blocks" in name} == set(
        map(str, range(6, 12))
    )
    assert not [name for name in tensors if name.startswith("backbone/")]
    assert tensors["tuning/steps/blocks.6.mlp.fc1.weight"].dtype == np.int8
    with safe_open(tuned[0], "numpy") as file:
        assert file.metadata()["format_version"] == "2"
    monkeypatch.setenv("OODGATE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("oodgate.backbone.network.read_weights", lambda _: {"other": np.ones(1)})
    with pytest.raises(BackboneError, match="not those that the gate was fitted with"):
        Gate.load(tuned[0])


def test_another_tpr_needs_no_torch(tuned, train):
    code = (
        "import sys, oodgate; "
        f"info = oodgate.fit(sys.argv[1], tpr=0.9, **{TINY}).gate.info; "
        "print(info.backbone.tuning_digest, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, train], text=True).split()
    assert printed == [tuned[1].gate.info.backbone.tuning_digest, "False"]


def test_a_server_swaps_to_it_without_importing_torch(tuned, gate_file, fresh, tmp_path):
    shutil.copytree(cache.root() / "models", tmp_path / "cache" / "models")
    image, path = files_in(fresh)[0], shutil.copy(gate_file, tmp_path / "gate")
    expected = tuned[1].gate.classify(image).model_dump()
    with serving(path, env=variables(cache_dir=tmp_path / "cache", device="cpu")) as client:

        def swapped():
            answer = client.post("/classify", content=image.read_bytes())
            assert answer.status_code == 200
            time.sleep(0.2)
            return answer.json() == expected

        shutil.copy(tuned[0], path)
        eventually(swapped)
        assert "Converting the tuned backbone" in "".join(client.log)
        assert "libtorch" not in Path(f"/proc/{client.process.pid}/maps").read_text()


def test_calibrate_keeps_the_tuning(tuned, val, tmp_path):
    assert run("calibrate", tuned[0], val, "-o", tmp_path / "new").returncode == 0
    image = files_in(val)[0]
    assert Gate.load(tmp_path / "new").classify(image).score == tuned[1].gate.classify(image).score


def test_a_large_set_tunes_a_cnn_once_on_a_sample_and_spares_a_fold(fresh, tmp_path, monkeypatch):
    train = write_digits(write_digits(tmp_path, 0, 50), 0, 2, range(5, 10))
    monkeypatch.setattr(recipe, "MOST_IMAGES", 80)
    monkeypatch.setattr(tune, "HELD_OUT_IMAGES", 40)
    seen, real = [], Trainer.tune
    monkeypatch.setattr(
        Trainer, "tune", lambda self, rows, *a: seen.append(rows) or real(self, rows, *a)
    )
    gate = oodgate.fit(train, **SMALL | {"tune": True}).gate
    assert list(map(len, seen)) == [80]
    assert gate.info.calibration.images + sum(gate.info.fit.images_per_class) == 260
    tpr, accuracy = figures(gate, fresh)
    assert tpr > 0.88
    assert accuracy > 0.9


def test_fast_is_the_tuned_model_in_int8_and_learns_outliers(tmp_path, fresh):
    train, outliers = write_digits(tmp_path / "a", 0, 25), write_digits(tmp_path / "b", 0, 10, [7])
    gate = oodgate.fit(train, outliers=outliers, fast=True, device="cpu", **TINY).gate
    assert gate.info.backbone.int8
    assert gate.info.backbone.tuning_digest
    assert 0.89 <= figures(gate, fresh)[0] <= 0.995
    assert (
        accepted_share(gate.classify_many(files_in(write_digits(tmp_path / "c", 10, 50, [7]))))
        < 0.2
    )


@pytest.mark.parametrize(
    ("count", "digits", "options", "reason"),
    [
        (24, range(4), {}, "needs 25 different photos"),
        (30, [0], {}, "there is one class"),
        (30, range(4), {"shrinkage": 0}, "published method"),
        (30, range(4), {"tune": False}, "as asked"),
    ],
)
def test_the_backbone_stays_frozen(tmp_path, count, digits, options, reason):
    report = oodgate.fit(
        write_digits(tmp_path, 0, count, digits), **SMALL | {"tune": None} | options
    )
    assert report.gate.info.backbone.tuning_digest is None
    assert reason in str(report)


def test_known_classes_and_a_loss_of_labels_keep_it_frozen(tuned, train, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(decision, "KNOWN_FROM", 0)
        assert "already knows these classes" in str(oodgate.fit(train, **TINY))
    monkeypatch.setattr(tune, "_rightly_labelled", lambda *_: [np.arange(99) > n for n in (0, 9)])
    report = oodgate.fit(train, **TINY)
    assert "not tuned, since the tuned one labelled 89.9%" in str(report)
    assert report.gate.info.backbone.tuning_digest is None


def test_one_class_cannot_be_forced(train):
    with pytest.raises(DataError, match="one class: leave out tune=True"):
        oodgate.fit(train / "one", tune=True, **TINY)


@pytest.mark.parametrize(
    "name", ["test_convnext", "mobilenetv3_small_050", "test_vit", "levit_128s"]
)
def test_the_tail_gives_the_whole_networks_features(name, tmp_path):
    torch.manual_seed(0)
    torch.save(timm.create_model(name).state_dict(), tmp_path / "model.pth")
    backbone = find_backbone(name, checkpoint=tmp_path / "model.pth").backbone
    side = backbone.preprocessing.width
    pixels = np.random.default_rng(0).integers(0, 256, (3, side, side, 3), np.uint8)
    tail = Tail(backbone, "cpu", half=False)
    inputs = tail.inputs(pixels)
    tail.skip_frozen_half(pixels[:2])
    expected = build_network(backbone)(torch.from_numpy(pixels))[0]
    torch.testing.assert_close(tail.features(inputs), expected, atol=1e-4, rtol=1e-3)


def test_degraded_copies_keep_a_poor_jpeg_known(gate, train, fresh, monkeypatch):
    poor = [encode(Image.open(file), "JPEG", quality=30) for file in files_in(fresh)]
    monkeypatch.setattr(tune.TrainingSet, "with_degraded_copies", lambda _, training, __: training)
    without = oodgate.fit(train, **SMALL).gate
    assert (
        accepted_share(gate.classify_many(poor)) > accepted_share(without.classify_many(poor)) + 0.1
    )
