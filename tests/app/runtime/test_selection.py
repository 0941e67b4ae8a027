from dataclasses import replace

import pytest
import torch

from oodgate import BackboneError, Gate
from oodgate.gate.file import read_gate
from oodgate.runtime import openvino_runtime
from oodgate.runtime.selection import open_runtime


@pytest.fixture
def content(gate_file):
    return read_gate(gate_file).content


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OODGATE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_damaged_cached_model_is_rebuilt(gate_file, cache, photo, caplog):
    before = Gate.load(gate_file, device="cpu").classify(photo)
    (weights,) = cache.glob("models/*")
    intact = weights.read_bytes()
    weights.unlink()
    weights.write_bytes(intact[:100_000] + bytes(64) + intact[100_064:])
    assert Gate.load(gate_file, device="cpu").classify(photo) == before
    (rebuilt,) = cache.glob("models/*")
    assert rebuilt.read_bytes()[-(10**7) :] == intact[-(10**7) :]
    assert "damaged cache entry" in caplog.text


def test_an_unwritable_cache_only_warns(gate_file, cache, caplog):
    cache.write_text("a file in the folder's place")
    assert Gate.load(gate_file, device="cpu").pipeline.runtime.name == "OpenVINO on cpu"
    assert "OODGATE_CACHE_DIR" in caplog.text


def test_torch_runs_what_does_not_convert(gate_file, gate, cache, photo, monkeypatch):
    def refuse(*_):
        raise RuntimeError("unsupported operation")

    monkeypatch.setattr(openvino_runtime, "convert", refuse)
    fallback = Gate.load(gate_file, device="cpu")
    assert fallback.pipeline.runtime.name == "torch on cpu"
    assert fallback.classify(photo).score == pytest.approx(gate.classify(photo).score, rel=0.05)


def test_other_weights_are_refused(content):
    spec = content.backbone.spec.model_copy(update={"weights_digest": "0" * 64})
    with pytest.raises(BackboneError, match="not those that the gate was fitted with"):
        open_runtime(replace(content.backbone, spec=spec), content.probes)


def test_other_preprocessing_is_caught_by_the_probes(content):
    preprocessing = content.backbone.preprocessing.model_copy(update={"crop_pct": 0.7})
    with pytest.raises(BackboneError, match="expected features"):
        open_runtime(replace(content.backbone, preprocessing=preprocessing), content.probes)


def test_auto_is_never_coarser_than_the_calibration(content):
    assert open_runtime(content.backbone, content.probes, coarsest="fp32").dtype == "fp32"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_is_not_quietly_replaced(gate_file):
    with pytest.raises(BackboneError, match="no CUDA device"):
        Gate.load(gate_file, device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu(gate_file, photo):
    cpu, cuda = (Gate.load(gate_file, device=device) for device in ("cpu", "cuda"))
    assert cuda.pipeline.runtime.name == "torch on cuda"
    assert cuda.classify(photo).score == pytest.approx(cpu.classify(photo).score, rel=0.05)
