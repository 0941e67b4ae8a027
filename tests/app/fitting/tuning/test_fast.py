import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import timm
from safetensors.numpy import load_file
from safetensors.torch import save_file

import oodgate
from oodgate import BackboneError, Gate
from oodgate.backbone.lookup import find_backbone
from oodgate.datasets.dataset import read_dataset
from oodgate.fitting.tuning import fast
from oodgate.options import DEFAULT_BACKBONE
from oodgate.runtime import int8
from tests.helpers import SMALL, accepted_share, files_in, write_digits

FAST = SMALL | {"fast": True, "device": "cpu"}


@pytest.fixture(scope="module")
def fitted(train, tmp_path_factory):
    path = tmp_path_factory.mktemp("fast") / "gate.safetensors"
    return path, oodgate.fit(train, path, **FAST)


def faster_backbone(plain, train, dtype="auto", device="cpu"):
    return fast.faster_backbone(plain, read_dataset(train), device, dtype, fast=True, resize=True)


def small_backbone(**options):
    return find_backbone(SMALL["backbone"], image_size=SMALL["image_size"], **options)


def test_a_fast_gate_keeps_its_tpr_and_labels(fitted, fresh):
    gate, files = Gate.load(fitted[0]), files_in(fresh)
    verdicts = list(gate.classify_many(files))
    assert gate.pipeline.runtime.dtype == "int8"
    assert 0.91 < accepted_share(verdicts) < 0.99
    assert sum(v.label == f.parent.name for v, f in zip(verdicts, files, strict=True)) > 330
    assert verdicts[0] == fitted[1].gate.classify(files[0])


def test_the_report_shows_the_cost(fitted):
    report = str(fitted[1])
    assert "int8 (CPU only)" in report
    assert re.search(r"runs [\d.]+ times as fast", report)
    figures = r"([\d.]+)% \(plain ([\d.]+)%\)"
    found = re.search(f"accuracy {figures}, near unknowns accepted {figures}, on 250 ", report)
    assert min(float(found[1]), float(found[2])) > 90
    assert found.groups()[::2] != found.groups()[1::2]


def test_fitting_again_gives_the_same_gate_without_quantising(fitted, train, monkeypatch):
    monkeypatch.delattr(int8, "quantise")
    assert oodgate.fit(train, **FAST).gate.info.gate == fitted[1].gate.info.gate


def test_it_serves_from_its_file_alone_and_without_torch(fitted, fresh, tmp_path):
    code = (
        "import sys, oodgate; print(oodgate.Gate.load(sys.argv[1]).classify(sys.argv[2]).label); "
        "print({'torch', 'timm', 'nncf', 'huggingface_hub'} & set(sys.modules))"
    )
    empty = os.environ | {"OODGATE_CACHE_DIR": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", code, fitted[0], min((fresh / "zero").iterdir())]
    assert subprocess.check_output(command, env=empty, text=True).split() == ["zero", "set()"]


def test_an_older_cpu_passes_the_probes_and_keeps_the_tpr(fitted, fresh):
    # OpenVINO still offers bf16 when its kernels are held to AVX2.
    code = (
        "from oodgate.runtime import int8; int8.cpu_float_types = lambda: ['fp32']; "
        "from oodgate.cli import main; main()"
    )
    older = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    command = [sys.executable, "-c", code, "classify", fitted[0], fresh]
    rows = subprocess.check_output(command, env=older, text=True).splitlines()
    accepted = sum(json.loads(row)["decision"] == "accept" for row in rows) / len(rows)
    here = accepted_share(fitted[1].gate.classify_many(files_in(fresh)))
    assert accepted == pytest.approx(here, abs=0.03)


def test_the_model_names_no_local_path(fitted, train):
    graph = load_file(fitted[0])["backbone/int8/graph.xml"].tobytes().decode()
    assert "FakeQuantize" in graph
    for path in (train, Path.home(), Path(sys.prefix), os.environ["OODGATE_CACHE_DIR"]):
        assert f"{path}/" not in graph


def test_calibrating_keeps_the_model(fitted, val, tmp_path):
    path = tmp_path / "gate"
    oodgate.calibrate(fitted[0], val, path)
    assert Gate.load(path).info.backbone == fitted[1].gate.info.backbone


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"dtype": "fp32"}])
def test_it_says_that_it_is_cpu_only(fitted, options):
    with pytest.raises(BackboneError, match="int8 on a CPU only"):
        Gate.load(fitted[0], **options)


def test_int8_cannot_be_had_from_a_float_gate_or_on_a_gpu(gate_file, train):
    with pytest.raises(BackboneError, match="no int8 model"):
        Gate.load(gate_file, dtype="int8")
    with pytest.raises(BackboneError, match="CPU only"):
        faster_backbone(small_backbone(), train, "int8", "cuda")


@pytest.mark.usefixtures("fitted")
def test_int8_that_distorts_the_features_is_used_only_if_asked_for(train, monkeypatch, caplog):
    monkeypatch.setattr(fast, "LEAST_INT8_COSINE", 1)
    assert not faster_backbone(small_backbone(), train).backbone.spec.int8
    assert "distorts" in caplog.text
    assert faster_backbone(small_backbone(), train, "int8").backbone.spec.int8


def test_a_model_that_cannot_be_quantised(val, monkeypatch):
    monkeypatch.setattr(int8, "quantise", lambda *_: 1 / 0)
    assert not faster_backbone(small_backbone(), val).backbone.spec.int8
    with pytest.raises(BackboneError, match="cannot be quantised"):
        faster_backbone(small_backbone(), val, "int8")


def test_a_gpu_gets_the_smaller_input_alone(train, monkeypatch):
    monkeypatch.setattr(fast, "takes_cuda", lambda _: True)
    backbone = faster_backbone(find_backbone(DEFAULT_BACKBONE), train, device="auto").backbone
    assert (backbone.preprocessing.width, backbone.spec.int8) == (192, False)


def test_a_checkpoint_keeps_its_input_size(train, tmp_path):
    model = timm.create_model(SMALL["backbone"], pretrained=True, num_classes=5)
    save_file(model.state_dict(), checkpoint := tmp_path / "model.safetensors")
    plain = find_backbone(SMALL["backbone"], checkpoint=checkpoint)
    assert faster_backbone(plain, train, "fp32") is plain


def test_one_class_with_an_unreadable_file(tmp_path):
    data = write_digits(tmp_path, 0, 25, [0])
    first = files_in(data)[0]
    first.write_bytes(first.read_bytes()[:60])
    report = oodgate.fit(data, **FAST)
    assert report.gate.info.backbone.int8
    assert [first] in report.skipped.values()
