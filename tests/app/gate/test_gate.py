import io
import subprocess
import threading
from concurrent.futures import wait
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageSequence
from safetensors.numpy import load_file

from oodgate import BackboneError, Gate, ImageError, OodgateError
from oodgate.images.limits import Limits, process_budget
from oodgate.runtime.interface import ImageOutputs
from tests.helpers import assert_refused, files_in, run


def test_a_verdict_keeps_the_contract(gate, gate_file, fresh):
    calibration = load_file(gate_file)["calibration_scores"]
    for verdict in gate.classify_many(files_in(fresh)):
        assert (verdict.decision == "accept") == (verdict.score >= verdict.threshold)
        assert verdict.threshold == np.sort(calibration)[11]
        assert verdict.p_value == (1 + (calibration <= verdict.score).sum()) / 251
        assert verdict.scores[verdict.detector] == verdict.score
        assert 0 <= verdict.scores["openmax"] <= 1
        probabilities = [candidate.probability for candidate in verdict.top]
        assert probabilities == sorted(probabilities, reverse=True)
        assert sum(probabilities) == pytest.approx(1)
        assert (verdict.label, verdict.confidence) == (verdict.top[0].label, probabilities[0])


def test_every_kind_of_input_gives_the_same_verdict(gate, fresh):
    path = files_in(fresh)[0]
    with Image.open(path) as image:
        *verdicts, error = gate.classify_many([str(path), path.read_bytes(), image, b"junk"])
    assert verdicts == [gate.classify(path)] * 3
    assert isinstance(error, ImageError)


def test_tpr_moves_the_threshold(gate, photo):
    strict, usual, loose = (gate.classify(photo, tpr=tpr).threshold for tpr in (0.5, None, 0.99))
    assert strict > usual > loose
    with pytest.raises(OodgateError, match=r"highest possible is 0\.996"):
        gate.classify(photo, tpr=0.999)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_bad_feature_is_an_error(gate, value):
    with pytest.raises(BackboneError, match="zero or not finite"):
        gate.verdict(ImageOutputs(np.full((1, 512), value), None, None), 0)


def test_the_example_gate_rejects_a_landscape(photo):
    gate = Gate.load()
    assert "dress" in gate.info.labels
    assert gate.classify(photo).decision == "reject"


def test_each_frame_of_a_reused_image_gets_its_own_verdict(gate, fresh, tmp_path):
    files = files_in(fresh)[::30]
    first, *rest = (Image.open(file).convert("L") for file in files)
    first.save(tmp_path / "pages.tif", save_all=True, append_images=rest)
    with Image.open(tmp_path / "pages.tif") as pages:
        verdicts = list(gate.classify_many(ImageSequence.Iterator(pages)))
    assert verdicts == list(gate.classify_many(files))


def test_use_after_a_fork_is_an_error_not_a_hang(gate, photo, monkeypatch):
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(BackboneError, match="fork"):
        gate.classify(photo)


def test_only_an_accepted_verdict_is_true(gate, fresh, photo):
    results = list(gate.classify_many([*files_in(fresh)[:9], photo, b"junk"]))
    *known, rejected, error = results
    accepted = next(verdict for verdict in known if verdict.decision == "accept")
    assert (bool(accepted), accepted.accepted) == (True, True)
    assert (bool(rejected), rejected.accepted, error.accepted) == (False, False, False)
    assert "accepted" not in accepted.model_dump()


def test_open_files_are_read_whole_before_they_are_closed(gate, fresh):
    path = files_in(fresh)[0]
    with path.open("rb") as file:
        future = gate.submit(file)
    (written := io.BytesIO()).write(path.read_bytes())
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
        piped = gate.classify(pipe.stdout)
    assert [future.result(), gate.classify(written), piped] == [gate.classify(path)] * 3
    with path.open() as text, pytest.raises(ImageError, match="mode 'rb'"):
        gate.classify(text)
    with pytest.raises(ImageError, match="closed file"):
        gate.classify(file)


def test_an_endless_file_is_refused_at_the_limit(gate, monkeypatch):
    monkeypatch.setattr(process_budget(), "limits", Limits(max_image_bytes=2**21))
    with pytest.raises(ImageError, match="over 2 MiB"):
        gate.classify(SimpleNamespace(read=bytes))


def test_closing_finishes_the_work_and_ends_the_threads(gate_file, fresh):
    before = set(threading.enumerate())
    with Gate.load(gate_file) as gate:
        futures = [gate.submit(file) for file in files_in(fresh)[:30]]
    assert all(future.result(timeout=0).label for future in futures)
    assert not [t for t in set(threading.enumerate()) - before if t.name.startswith("oodgate")]
    gate.close()
    with pytest.raises(OodgateError, match="closed"):
        gate.classify(files_in(fresh)[0])


def test_waiting_for_cancelled_images_ends(gate, fresh):
    release = threading.Event()
    held = [
        gate.pipeline.submit(files_in(fresh)[0], lambda _: release.wait(60))
        for _ in range(gate.pipeline.runtime.lanes)
    ]
    futures = [gate.submit(image) for image in [*files_in(fresh)[:40], b"junk"]]
    assert sum(future.cancel() for future in futures) > 30
    release.set()
    assert not wait(held + futures, timeout=60).not_done


def test_errors_name_arguments_in_python_and_flags_on_the_command_line(gate_file, photo):
    with pytest.raises(BackboneError, match="use dtype='auto',"):
        Gate.load(gate_file, dtype="int8")
    assert_refused(run("classify", gate_file, "a.jpg", "--dtype", "int8"), "use --dtype auto,")
