import pytest

import oodgate
from oodgate import DataError
from tests.helpers import SMALL, accepted_share, files_in, write_digits


def test_a_table_gives_the_gate_of_its_folders(train, gate, tmp_path):
    rows = [f"{file};{file.parent.name}".replace("/", "\\") for file in files_in(train)]
    table = tmp_path / "digits.csv"
    table.write_bytes("\r\n".join(["Digits;", ";", "Path;Label", *rows]).encode("utf-8-sig"))
    assert oodgate.fit(table, **SMALL).gate.info.gate == gate.info.gate


def test_fit_leaves_the_test_split_alone(train, gate, tmp_path):
    (tmp_path / "train").symlink_to(train)
    write_digits(tmp_path / "test", 100, 110, range(7))
    assert oodgate.fit(tmp_path, **SMALL).gate.info.gate == gate.info.gate


def test_a_class_a_hundred_times_smaller_is_named(tmp_path, fresh):
    write_digits(tmp_path, 0, 100, [0, 4], dict.fromkeys([0, 4], "common"))
    write_digits(tmp_path, 0, 1, [1])
    with pytest.raises(DataError, match="fewer: one"):
        oodgate.fit(tmp_path, **SMALL)
    report = oodgate.fit(write_digits(tmp_path, 0, 2, [1]), **SMALL)
    assert "one (2)" in str(report)
    verdicts = list(report.gate.classify_many(sorted((fresh / "zero").iterdir())))
    assert accepted_share(verdicts) > 0.85
    assert {verdict.label for verdict in verdicts} == {"common"}
