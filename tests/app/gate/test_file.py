import json
import os

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from oodgate import GateError
from oodgate.gate.file import check_writable, read_gate, write_gate


def rewritten(gate_file, path, **changes):
    with safe_open(gate_file, "numpy") as file:
        save_file(load_file(gate_file), path, file.metadata() | changes)
    return path


def test_holds_the_named_tensors_and_no_local_path(gate_file, train):
    tensors = load_file(gate_file)
    assert tensors["class_means"].shape == (5, 512)
    assert (np.linalg.norm(tensors["class_means"], axis=1) < 1).all()
    np.testing.assert_allclose(tensors["precision"], tensors["precision"].T)
    for name in ("weibull_shape", "weibull_scale", "weibull_shift"):
        assert (tensors[name].shape, tensors[name].dtype) == ((5,), np.float64)
    assert len(tensors["calibration_scores"]) == len(tensors["fitted_hashes"]) == 250
    assert train.name.encode() not in gate_file.read_bytes()


def test_a_copy_keeps_its_identity_and_follows_the_umask(gate_file, tmp_path):
    sealed = read_gate(gate_file)
    write_gate(sealed.content.seal(), tmp_path / "new" / "copy")
    (tmp_path / "plain").touch()
    assert read_gate(tmp_path / "new" / "copy").info == sealed.info
    assert (tmp_path / "new" / "copy").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_unknown_keys_are_ignored(gate_file, tmp_path):
    noted = rewritten(gate_file, tmp_path / "gate", note="approved")
    assert read_gate(noted).info == read_gate(gate_file).info


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"format_version": "3"}, "format version 3"),
        ({"detector": '{"name": "oracle"}'}, "unknown detector 'oracle'"),
        ({"labels": json.dumps(list("abcde"))}, "checksum"),
        ({"format": "pt"}, "not a gate"),
        ({"detector": "[]"}, "damaged"),
    ],
)
def test_changed_metadata_is_refused(gate_file, tmp_path, changes, phrase):
    with pytest.raises(GateError, match=phrase):
        read_gate(rewritten(gate_file, tmp_path / "gate", **changes))


def test_any_damage_is_refused(gate_file, tmp_path):
    data = gate_file.read_bytes()
    random = np.random.default_rng(0)
    copies = [b"", data[:5], data[:-1]]
    for place in [*random.integers(0, 3000, 40), *random.integers(0, len(data), 10)]:
        copies.append(data[:place] + bytes([data[place] ^ 0x11]) + data[place + 1 :])
    for copy in copies:
        (tmp_path / "gate").write_bytes(copy)
        with pytest.raises(GateError):
            read_gate(tmp_path / "gate")


def test_a_failed_write_leaves_the_previous_gate(gate_file, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "gate").write_text("previous")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(GateError, match="No space"):
        write_gate(read_gate(gate_file), tmp_path / "gate")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous"]


def test_only_a_gate_is_overwritten(gate_file, tmp_path):
    save_file({"weight": np.ones(1)}, tmp_path / "model.safetensors")
    (tmp_path / "model.pth").write_text("weights")
    for path in (tmp_path / "model.safetensors", tmp_path / "model.pth", tmp_path):
        with pytest.raises(GateError, match="exists and is not a gate"):
            check_writable(path)
    (tmp_path / "damaged.safetensors").write_bytes(gate_file.read_bytes()[:99])
    for path in (gate_file, tmp_path / "damaged.safetensors"):
        check_writable(path)
