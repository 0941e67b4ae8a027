import pytest

import oodgate
from oodgate import Gate
from tests.helpers import SMALL, accepted_share, assert_refused, files_in, run, write_digits


def test_moves_the_threshold_and_nothing_else(gate, gate_file, val, tmp_path):
    result = run("calibrate", gate_file, val, "-o", tmp_path / "new", "--tpr", 0.8)
    new = Gate.load(tmp_path / "new")
    before, after = (list(each.classify_many(files_in(val))) for each in (gate, new))
    assert after[0].threshold == pytest.approx(sorted(v.score for v in before)[49], rel=1e-6)
    assert [(v.scores, v.top) for v in after] == [(v.scores, v.top) for v in before]
    assert after[0].gate != before[0].gate
    assert f"Old threshold  {before[0].threshold:.5g}" in result.stdout
    assert f"New threshold  {after[0].threshold:.5g}" in result.stdout


@pytest.mark.parametrize(
    ("start", "stop", "digits", "phrase"),
    [
        (49, 90, [0], "fitted on 1 of these images"),
        (50, 90, [0, 9], "lacks (nine)"),
        (50, 60, [0], "at least 19"),
    ],
)
def test_refusals(gate_file, tmp_path, start, stop, digits, phrase):
    data = write_digits(tmp_path / "data", start, stop, digits)
    assert_refused(run("calibrate", gate_file, data, "-o", tmp_path / "new"), phrase)
    assert not (tmp_path / "new").exists()


def test_from_python_with_a_gate_that_has_no_file(train, val):
    fitted = oodgate.fit(train, **SMALL).gate
    report = oodgate.calibrate(fitted, str(val), tpr=0.8)
    assert accepted_share(report.gate.classify_many(files_in(val))) == pytest.approx(0.8, abs=0.01)
    assert (fitted.info.calibration.tpr, report.gate.path) == (0.95, None)
