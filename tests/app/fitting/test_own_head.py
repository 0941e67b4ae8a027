"""A user's fine-tuned model, trained until it overfits."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.numpy import load_file

import oodgate
from oodgate import DataError
from tests.helpers import NAMES, SMALL, accepted_share, assert_refused, files_in, run, write_digits

HEAD_ORDER = NAMES[:5]


def as_batch(model, files):
    transform = timm.data.create_transform(
        **timm.data.resolve_data_config({"img_size": 64}, model=model)
    )
    return torch.stack([transform(Image.open(file).convert("RGB")) for file in files])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    write_digits(folder / "train", 0, 12)
    (folder / "labels.txt").write_text("\r\n".join(HEAD_ORDER) + "\r\n\r\n", encoding="utf-8-sig")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    torch.manual_seed(0)
    model = timm.create_model(SMALL["backbone"], pretrained=True, num_classes=5)
    files = files_in(folder / "train")
    images = as_batch(model, files)
    targets = torch.tensor([HEAD_ORDER.index(file.parent.name) for file in files])
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(40):
        loss = torch.nn.functional.cross_entropy(model(images), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.01
    wrapped = {f"module.{name}": value for name, value in model.state_dict().items()}
    torch.save({"epoch": 40, "state_dict": wrapped}, folder / "model.pth")
    return model.eval()


@pytest.fixture
def options(folder, model):
    return SMALL | {"checkpoint": folder / "model.pth", "labels": folder / "labels.txt"}


def test_keeps_its_labels_and_its_tpr(folder, model, options, val, fresh, tmp_path, monkeypatch):
    oodgate.fit(folder / "train", tmp_path / "gate", val=val, **options)
    assert oodgate.Gate.load(tmp_path / "gate").info.calibration.dtype == "fp32"
    assert "backbone/fc.weight" in load_file(tmp_path / "gate")
    assert b"model.pth" not in (tmp_path / "gate").read_bytes()
    monkeypatch.setenv("OODGATE_CACHE_DIR", str(tmp_path))
    files = files_in(fresh)
    verdicts = list(oodgate.Gate.load(tmp_path / "gate").classify_many(files))
    with torch.inference_mode():
        expected = [HEAD_ORDER[index] for index in model(as_batch(model, files)).argmax(1)]
    assert [verdict.label for verdict in verdicts] == expected
    assert 0.91 <= accepted_share(verdicts) <= 0.99
    assert np.median([verdict.scores["openmax"] for verdict in verdicts]) > 0.8


def test_images_that_the_detector_learned_from_set_no_new_threshold(folder, options, val, tmp_path):
    oodgate.fit(folder / "train", tmp_path / "gate", val=val, detector="openmax", **options)
    result = run("calibrate", tmp_path / "gate", val, "-o", tmp_path / "gate")
    assert_refused(result, "fitted on 250 of these")


def test_val_or_unseen_is_required(folder, options):
    with pytest.raises(DataError, match=r"`val`.*unseen=True"):
        oodgate.fit(folder / "train", **options)


def test_a_wrong_class_order_is_caught(options, val, tmp_path):
    with pytest.raises(DataError, match="another order"):
        oodgate.fit(val, unseen=True, **options | {"labels": None})
    (tmp_path / "labels").write_text("one\nzero\ntwo\nthree\nfour")
    with pytest.raises(DataError, match="another order"):
        oodgate.fit(val, unseen=True, **options | {"labels": tmp_path / "labels"})


@pytest.mark.parametrize("names", [["c8", "c9", "c10", "c11", "c12"], ["B", "C10", "C9", "a", "b"]])
def test_timms_and_torchvisions_folder_orders_are_found(options, names, tmp_path):
    write_digits(tmp_path, 50, 70, names=names)
    report = oodgate.fit(tmp_path, unseen=True, **options | {"labels": None})
    assert (report.gate.info.labels, report.gate.info.head.kind) == (names, "backbone")


def test_other_classes_get_a_new_head_and_a_note(options, tmp_path):
    write_digits(tmp_path, 0, 20, [7, 8])
    with pytest.raises(DataError, match="differ in"):
        oodgate.fit(tmp_path, unseen=True, **options)
    assert "a new head" in str(oodgate.fit(tmp_path, unseen=True, **options | {"labels": None}))


def test_a_head_for_as_many_other_classes_is_not_used(model, tmp_path):
    state = model.state_dict() | {"fc.bias": torch.tensor([99.0, 0, 0, 0, 0])}
    torch.save(state, tmp_path / "other.pth")
    data = write_digits(tmp_path / "data", 0, 20, range(5, 10))
    info = oodgate.fit(data, checkpoint=tmp_path / "other.pth", unseen=True, **SMALL).gate.info
    assert info.head.kind == "discriminant"
    assert info.calibration.accuracy > 0.5
