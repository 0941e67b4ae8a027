import pytest

from oodgate import DataError
from oodgate.offline.dataset import read_dataset


def make(root, *names, content=None):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content or name)
    return root


def found(dataset):
    return [(sample.label, sample.path.name) for sample in dataset.samples]


def test_nested_files_count_and_clutter_does_not(tmp_path):
    make(tmp_path, "007/a.JPG", "007/day 2/b.png", "cafe\u0301/c.webp", "007/._a.JPG", "007/n.txt")
    make(tmp_path, ".ipynb_checkpoints/x.jpg", "__MACOSX/007/x.jpg", "cover.jpg")
    (tmp_path / "007" / "loop").symlink_to(tmp_path / "007")
    dataset = read_dataset(tmp_path)
    assert found(dataset) == [("007", "a.JPG"), ("007", "b.png"), ("caf\xe9", "c.webp")]
    assert dataset.skipped == {"outside the class folders": [tmp_path / "cover.jpg"]}


def test_a_flat_folder_is_one_class(tmp_path):
    assert found(read_dataset(make(tmp_path / "bolts", "a.jpg"))) == [("bolts", "a.jpg")]


def test_copies_count_once_and_conflicts_never(tmp_path):
    make(tmp_path, "a/1.jpg", "a/2.jpg", content="copy")
    make(tmp_path, "a/3.jpg", "b/4.jpg", content="conflict")
    dataset = read_dataset(tmp_path)
    assert found(dataset) == [("a", "1.jpg")]
    assert {reason: len(paths) for reason, paths in dataset.skipped.items()} == {
        "an exact copy of another file": 1,
        "the same file under two labels": 2,
    }


def test_splits_are_not_classes_but_a_train_is(tmp_path):
    splits = make(tmp_path / "splits", "train/a/1.jpg", "test/a/2.jpg")
    assert found(read_dataset(splits)) == [("a", "1.jpg")]
    vehicles = make(tmp_path / "vehicles", "train/1.jpg", "car/2.jpg")
    assert read_dataset(vehicles).labels == ["car", "train"]


def test_an_empty_folder(tmp_path):
    with pytest.raises(DataError, match="no usable images"):
        read_dataset(tmp_path)
