import numpy as np
import pytest
from PIL import Image, ImageSequence
from safetensors.numpy import load_file

from oodgate import BackboneError, Gate, ImageError, OodgateError
from oodgate.gate.file import read_gate
from oodgate.runtime.interface import Outputs
from tests.helpers import files_in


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
def test_a_bad_feature_is_an_error(gate_file, value):
    with pytest.raises(BackboneError, match="zero or not finite"):
        read_gate(gate_file).scorer().verdict(Outputs(np.full((1, 512), value), None), 0)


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
