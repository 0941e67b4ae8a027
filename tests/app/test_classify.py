import csv
import io
import shutil

import pytest

import oodgate
from oodgate import DataError
from oodgate.classify import find_files, write_rows
from tests.app.datasets.files import make
from tests.helpers import NAMES, SMALL, write_digits

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1+1", "\t=1+1", "a;=1+1;", "a\r=1+1", '"=1+1']


def test_files_folders_tables_and_lists_keep_their_order(tmp_path):
    root = make(tmp_path / "images", "a/2.jpg", "a/deep/1.png", "a/.hidden.jpg", "b 1.jpg")
    make(tmp_path, "table.csv", content=b"Photo;Split\nb 1.jpg;test\nlost.jpg;val\n")
    make(tmp_path, "list.txt", content=b'"b 1.jpg"\na\\2.jpg\n')
    given = [root / "b 1.jpg", root / "a", tmp_path / "table.csv", tmp_path / "list.txt"]
    names = ["b 1.jpg", "a/2.jpg", "a/deep/1.png", "b 1.jpg", "lost.jpg", "b 1.jpg", "a/2.jpg"]
    assert find_files(given, root) == [root / name for name in names]


def test_a_note_among_images_stops_nothing(tmp_path):
    paths = [make(tmp_path, name) / name for name in ("1.jpg", "notes.txt")]
    assert find_files(paths) == paths
    with pytest.raises(DataError, match="no column of paths"):
        find_files(paths[1:])


def test_a_folder_without_images_is_refused(tmp_path):
    with pytest.raises(DataError, match="holds no images"):
        find_files([tmp_path])


def test_csv_keeps_numbers_and_never_starts_a_formula(tmp_path, monkeypatch):
    monkeypatch.chdir(write_digits(tmp_path, 0, 12, [0, 1], ["=2+2", NAMES[1]]))
    gate = oodgate.fit(tmp_path, **SMALL).gate
    image = min((tmp_path / "=2+2").iterdir())
    files = [image.relative_to(image.parent).with_name(name) for name in [*FORMULAS, "=lost"]]
    for file in files[:-1]:
        shutil.copy(image, file)
    out = io.StringIO()
    assert write_rows(files, gate.classify_many(files), out, "csv") == 1
    lines = out.getvalue().splitlines()
    first, *_, lost = csv.DictReader(lines)
    assert len(lines) == len(files) + 1
    assert (first["path"], first["label"], first["error"]) == ("'=1+1", "'=2+2", "")
    assert float(first["score"]) == gate.classify(image).score < 0
    assert (lost["score"], "No such file" in lost["error"]) == ("", True)
    for delimiter in ",;\t":
        for cell in (cell for row in csv.reader(lines, delimiter=delimiter) for cell in row):
            assert not cell.lstrip().startswith(tuple("=+-@")) or float(cell) < 0
