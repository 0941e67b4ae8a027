import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import oodgate
from oodgate import GateError
from tests.helpers import SMALL, accepted_share, write_digits


def test_a_summary_ends_in_a_conclusion(train):
    report = oodgate.fit(train, **SMALL)
    assert report.faults == []
    assert "passes its checks" in str(report).splitlines()[-1]


@pytest.mark.parametrize("options", [{"detector": "nan"}, {"shrinkage": 0}])
def test_a_gate_that_fails_its_checks_replaces_no_other(train, gate_file, tmp_path, options):
    (tmp_path / "gate").write_bytes(gate_file.read_bytes())
    with pytest.raises(GateError, match="is left as it was"):
        oodgate.fit(train, tmp_path / "gate", **options, **SMALL)
    assert (tmp_path / "gate").read_bytes() == gate_file.read_bytes()
    report = oodgate.fit(train, tmp_path / "new", **options, **SMALL)
    assert "Do not serve" in str(report).splitlines()[-1]
    assert (tmp_path / "new").exists()


def test_one_odd_image_does_not_open_a_small_gate(tmp_path, photo):
    write_digits(tmp_path, 0, 24, [0])
    Image.fromarray(load_sample_image("flower.jpg")).save(tmp_path / "zero" / "odd.jpg")
    report = oodgate.fit(tmp_path, **SMALL)
    crops = [photo.crop((x, 0, x + 200, 400)) for x in range(0, 400, 20)]
    assert accepted_share(report.gate.classify_many([*crops, Image.new("L", (9, 9))])) == 0
    assert "Raised" in str(report)
