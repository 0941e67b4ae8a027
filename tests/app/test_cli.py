import csv
import json

import numpy as np
import pytest

from oodgate.cache import CacheEntries, key_of
from tests.helpers import SMALL_OPTIONS, assert_refused, run


def test_fit_then_inspect(train, gate, tmp_path):
    fitted = run("fit", train, *SMALL_OPTIONS, cwd=tmp_path)
    inspected = run("inspect", tmp_path / "artifacts" / "gate.safetensors")
    assert "250/250" in fitted.stderr
    assert gate.info.gate in inspected.stdout
    for heading in ("Accuracy", "Threshold", "Expected TPR", "Weak classes", "Strangest"):
        assert heading in fitted.stdout


def test_classify_exits_0_on_rejects_and_1_on_failures(gate_file, photo, tmp_path):
    photo.save(tmp_path / "=1\u202f+1.jpg")
    assert run("classify", gate_file, tmp_path).returncode == 0
    result = run("classify", gate_file, "absent.jpg", "=1\u202f+1.jpg", cwd=tmp_path)
    failed, rejected = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 1
    assert list(failed) == ["path", "error"]
    assert (rejected["path"], rejected["decision"]) == ("=1\u202f+1.jpg", "reject")

    table = run("classify", gate_file, "=1\u202f+1.jpg", "--format", "csv", cwd=tmp_path).stdout
    (row,) = csv.DictReader(table.splitlines())
    assert (row["path"], float(row["score"])) == ("'=1\u202f+1.jpg", rejected["score"])


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--val", "absent"], "no folder at absent"),
        (["--tpr", "0.999"], "at least 999"),
        (["--tpr", "95"], "such as 0.95"),
        (["--shrinkage", "much"], "from 0 to 1"),
        (["--backbone", "resnet_18"], "did you mean"),
        (["--checkpoint", "absent.pth"], "no checkpoint"),
    ],
)
def test_a_refused_fit_leaves_the_previous_gate(train, gate_file, options, phrase):
    before = gate_file.read_bytes()
    assert_refused(run("fit", train, "-o", gate_file, *options), phrase)
    assert gate_file.read_bytes() == before


def test_missing_and_foreign_files(train, tmp_path):
    (tmp_path / "notes").write_text("not a gate")
    assert_refused(run("fit", tmp_path / "absent", cwd=tmp_path), "no folder")
    assert_refused(run("inspect", tmp_path / "absent"), "no gate file")
    assert_refused(run("classify", tmp_path / "notes", train), "not a gate")
    assert_refused(run("serve", tmp_path / "notes", "--port", 0), "not a gate")


def test_a_name_that_the_terminal_cannot_show(gate_file, photo, tmp_path, monkeypatch):
    photo.save(tmp_path / "caf\xe9.jpg")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"caf\xe9.jpg" in run("classify", gate_file, tmp_path, "--format", "csv").stdout


def test_cache_info_and_clear(tmp_path, monkeypatch):
    monkeypatch.setenv("OODGATE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("OODGATE_CACHE_SIZE", "3GiB")
    CacheEntries("features", key_of()).write({"rows": np.zeros(2**17)})
    shown = run("cache", "info").stdout
    assert all(text in shown for text in (str(tmp_path), "1.0 MiB", "3.0 GiB"))
    assert run("cache", "clear").stdout == "Freed 1.0 MiB\n"
    assert not list(tmp_path.glob("*/*"))
