import csv
import io
from pathlib import Path

import pytest

from oodgate import DataError
from oodgate.classify import find_files
from oodgate.datasets.dataset import has_split, read_dataset
from oodgate.datasets.exports import original_name
from tests.app.datasets.files import found, make, skipped

HASH = "0f3c5a9e7b1d4c2a8e6f0a1b2c3d4e5f"
ONE_HOT = """filename, Unlabeled, cat, sea lion
1.jpg, 0, 1, 0
2.jpg, 0, 0, 1
3.jpg, 1, 0, 0
4.jpg, 0, 0, 0
"""


def roboflow(folder, text=ONE_HOT, name="_classes.csv"):
    for number in "1234":
        make(folder, f"{number}.jpg", content=f"{folder} {number}".encode())
    return make(folder, name, content=text.encode()) / name


def label_studio(folder, rows, column="choice"):
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["annotation_id", "annotator", column, "id", "image", "lead_time"])
    writer.writerows([7, "1", label, 7, image, 2.5] for image, label in rows.items())
    return make(folder, "project-3.csv", content=text.getvalue().encode()) / "project-3.csv"


@pytest.mark.parametrize("given", ["", "_classes.csv"])
@pytest.mark.parametrize("text", [ONE_HOT, ONE_HOT.replace(", ", ";").replace(";1", ";1.0")])
def test_roboflows_one_hot_table_gives_the_labels(tmp_path, given, text):
    roboflow(tmp_path, text)
    dataset = read_dataset(tmp_path / given)
    assert found(dataset) == [("cat", "1.jpg"), ("sea lion", "2.jpg")]
    assert dataset.folder_labels == ["cat", "sea lion"]
    assert skipped(dataset) == {"no label in the table": ["3.jpg", "4.jpg"]}


def test_each_roboflow_split_has_its_own_table(tmp_path):
    make(tmp_path, "README.roboflow.txt", "README.dataset.txt")
    for folder in ("train", "valid", "test"):
        roboflow(tmp_path / folder, ONE_HOT.replace("cat", f"cat in {folder}"))
    for split, folder in {"train": "train", "val": "valid", "test": "test"}.items():
        assert has_split(tmp_path, split)
        dataset = read_dataset(tmp_path, split=split)
        assert dataset.labels == [f"cat in {folder}", "sea lion"]
        assert {sample.path.parent.name for sample in dataset.samples} == {folder}
        assert list(dataset.skipped) == ["no label in the table"]


@pytest.mark.parametrize("name", ["split", "group", "label", "photo", "path", "007"])
def test_a_roboflow_class_may_be_named_like_a_column(tmp_path, name):
    roboflow(tmp_path, ONE_HOT.replace("cat", name))
    assert found(read_dataset(tmp_path)) == [(name, "1.jpg"), ("sea lion", "2.jpg")]


def test_a_column_of_notes_is_no_class(tmp_path):
    roboflow(tmp_path, "filename,note,cat,dog\n1.jpg,dark,1,0\n2.jpg,,0,1\n")
    assert found(read_dataset(tmp_path)) == [("cat", "1.jpg"), ("dog", "2.jpg")]


def test_a_label_column_beats_columns_of_marks(tmp_path):
    roboflow(tmp_path, "filename,label,dark,wet\n1.jpg,cat,1,0\n2.jpg,dog,0,1\n")
    assert read_dataset(tmp_path).labels == ["cat", "dog"]


def test_a_slip_in_the_first_one_hot_row_is_named(tmp_path):
    table = roboflow(tmp_path, ONE_HOT.replace("0, 1, 0", "0, N/A, 0"), "truth.csv")
    with pytest.raises(DataError, match="line 2: 'cat' holds 'N/A'"):
        read_dataset(table)


def test_a_one_hot_table_of_another_name_is_read_when_given(tmp_path):
    table = roboflow(tmp_path, name="truth.csv")
    assert read_dataset(table).labels == ["cat", "sea lion"]
    with pytest.raises(DataError, match=r"truth\.csv has several: give that table"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("given", ["", "_classes.csv"])
@pytest.mark.parametrize(
    ("cells", "phrase"),
    [
        ("0, 1, 1", r"line 5: '4.jpg' has several labels \(cat, sea lion\).* multi-label"),
        ("0, 2, 0", "line 5: 'cat' holds '2': write 0 or 1"),
    ],
)
def test_a_bad_one_hot_row_is_named(tmp_path, given, cells, phrase):
    roboflow(tmp_path, ONE_HOT.replace("0, 0, 0", cells))
    with pytest.raises(DataError, match=phrase):
        read_dataset(tmp_path / given)


def test_unknown_images_may_have_any_number_of_labels(tmp_path):
    table = roboflow(tmp_path, ONE_HOT.replace("0, 0, 0", "0, 1, 1"))
    assert len(find_files([table])) == 4
    for source in (tmp_path, table):
        assert len(read_dataset(source, labelled=False).samples) == 4


def test_images_that_an_export_does_not_list_are_named(tmp_path):
    roboflow(make(tmp_path, "5.jpg", "more/6.jpg", "raw.json"))
    assert skipped(read_dataset(tmp_path)) == {
        "no label in the table": ["3.jpg", "4.jpg"],
        "not listed in _classes.csv": ["6.jpg", "5.jpg"],
        "not read, as the labels come from _classes.csv": ["raw.json"],
    }


def test_hugging_faces_metadata_gives_the_labels(tmp_path):
    roboflow(tmp_path / "train", "file_name,label\n1.jpg,cat\n2.jpg,dog\n", "metadata.csv")
    make(tmp_path, "test/9.jpg")
    assert found(read_dataset(tmp_path)) == [("cat", "1.jpg"), ("dog", "2.jpg")]


@pytest.mark.parametrize("given", ["", "project-3.csv"])
@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("/data/upload/3/8f2a1b9c-cat.jpg", "8f2a1b9c-cat.jpg"),
        ("/data/upload/3/8f2a1b9c-cat.jpg", "cat.jpg"),
        ("/data/upload/3/8f2a1b9c-cat.jpg", "images/cat.jpg"),
        ("/data/upload/3/8f2a1b9c-20240101-cat.jpg", "20240101-cat.jpg"),
        ("/data/upload/3/8f2a1b9c-my_caf%C3%A9_1.jpg", "my cafe\u0301 (1).jpg"),
        ("/data/local-files/?d=pics/my%20cat.jpg", "pics/my cat.jpg"),
        ("/data/local-files/?d=pics/cat.jpg", "cat.jpg"),
        ("/data/local-files/?d=pics/cat.jpg", "8f2a1b9c-cat.jpg"),
        ("/data/local-files/?d=Users%5Cme%5Cpics%5Ccat.jpg", "pics/cat.jpg"),
        ("http://localhost:8080/data/local-files/?d=pics%2Fcat.jpg", "pics/cat.jpg"),
        ("s3://bucket/pics/cat.jpg", "cat.jpg"),
        ("100%25.jpg", "100%25.jpg"),
    ],
)
def test_label_studios_addresses_lead_to_local_files(tmp_path, given, cell, file):
    make(tmp_path, file, "dog.jpg", "new.jpg")
    rows = {cell: "cat", "/data/upload/3/00000000-dog.jpg": "[dog]", "new.jpg": ""}
    label_studio(tmp_path, rows)
    dataset = read_dataset(tmp_path / given)
    assert [(s.label, s.path) for s in dataset.samples] == [
        ("cat", tmp_path / file),
        ("[dog]", tmp_path / "dog.jpg"),
    ]
    assert skipped(dataset) == {"no label in the table": ["new.jpg"]}


def test_namesakes_are_told_apart_by_prefix_or_folder_and_never_guessed(tmp_path):
    make(tmp_path, "aaaaaaaa-1.jpg", "bbbbbbbb-1.jpg", "x/2.jpg", "y/2.jpg")
    rows = {
        "/data/upload/3/bbbbbbbb-1.jpg": "dog",
        "/data/upload/3/cccccccc-1.jpg": "lost",
        "/data/local-files/?d=home/y/2.jpg": "cat",
    }
    samples = read_dataset(label_studio(tmp_path, rows)).samples
    assert [s.path for s in samples] == [tmp_path / "bbbbbbbb-1.jpg", tmp_path / "y/2.jpg"]
    with pytest.raises(DataError, match=r"line 2: .* may be .*x/2\.jpg or .*y/2\.jpg"):
        read_dataset(label_studio(tmp_path, {"/data/upload/3/dddddddd-2.jpg": "cat"}))


def test_an_export_beats_folders_that_are_batches(tmp_path):
    rows = {"may/1.jpg": "cat", "may/2.jpg": "dog", "june/3.jpg": "cat", "june/4.jpg": "dog"}
    label_studio(make(tmp_path, *rows), {f"/data/local-files/?d={k}": v for k, v in rows.items()})
    assert read_dataset(tmp_path).labels == ["cat", "dog"]


def test_one_export_above_the_splits_keeps_them_apart(tmp_path):
    make(tmp_path, "train/1.jpg", "val/2.jpg")
    label_studio(tmp_path, {f"/data/upload/3/8f2a1b9c-{n}.jpg": "cat" for n in "12"})
    assert found(read_dataset(tmp_path)) == [("cat", "1.jpg")]
    assert found(read_dataset(tmp_path, split="val")) == [("cat", "2.jpg")]


@pytest.mark.parametrize(
    ("column", "cell", "phrase"),
    [
        ("choice", '{"choices": ["cat", "dog"]}', r"line 2: .* several labels \(cat, dog\)"),
        ("label", '[{"x": 1, "rectanglelabels": ["cat"]}]', "line 2: .* detection set"),
        ("species", "cat", "head that column label"),
    ],
)
def test_what_is_no_single_choice_is_refused(tmp_path, column, cell, phrase):
    label_studio(make(tmp_path, "1.jpg"), {"/data/upload/3/8f2a1b9c-1.jpg": cell}, column)
    with pytest.raises(DataError, match=phrase):
        read_dataset(tmp_path)


def test_two_exports_are_not_chosen_between(tmp_path):
    roboflow(tmp_path)
    label_studio(tmp_path, {"1.jpg": "cat"})
    with pytest.raises(DataError, match="both label the images"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "original"),
    [
        (f"train/x_jpg.rf.{HASH}.jpg", "x_jpg"),
        (f"IMG.2024_png.rf.{HASH}.JPG", "IMG.2024_png"),
        (f"x_jpg.rf.{HASH}_jpg.rf.{HASH[::-1]}.jpg", "x_jpg"),
        (f"x_jpg.rf.{HASH}/1.jpg", None),
        ("x_jpg.jpg", None),
        ("x.rf.jpg", None),
    ],
)
def test_versions_of_a_photo_share_its_original_name(name, original):
    assert original_name(Path(name)) == original
