import hashlib
import os

import pytest
from PIL import Image

from oodgate import DataError
from oodgate.datasets.dataset import has_split, read_dataset
from tests.app.datasets.files import found, make, skipped
from tests.helpers import encode

TWENTY = [f"{label}/{number}.jpg" for label in "ab" for number in range(10)]


def test_nested_files_count_and_clutter_does_not(tmp_path):
    make(tmp_path, "007/a.JPG", "007/day 2/b.png", "cafe\u0301/c.webp", "猫/写真.jpeg", "cover.jpg")
    make(tmp_path, "007/._a.JPG", "007/notes.txt", "007/Thumbs.db", ".DS_Store", "docs/a.md")
    make(tmp_path, ".ipynb_checkpoints/x.jpg", "__MACOSX/007/x.jpg", "007/@eaDir/a.JPG/thumb.jpg")
    dataset = read_dataset(tmp_path)
    assert found(dataset) == [
        ("007", "a.JPG"),
        ("007", "b.png"),
        ("café", "c.webp"),
        ("猫", "写真.jpeg"),
    ]
    assert skipped(dataset) == {
        "outside the class folders": ["cover.jpg"],
        "no images in this folder": ["docs"],
    }


def test_links_are_followed_but_never_back_up(tmp_path):
    store = make(tmp_path / "store", "cats/1.jpg", "2.jpg")
    root = make(tmp_path / "data", "dog/3.jpg")
    (root / "cat").symlink_to(store / "cats")
    (root / "dog" / "linked.jpg").symlink_to(store / "2.jpg")
    for name, target in {"self": root / "dog", "up": root, "far": tmp_path, "gone": "x"}.items():
        (root / "dog" / name).symlink_to(target)
    dataset = read_dataset(root)
    assert found(dataset) == [("cat", "1.jpg"), ("dog", "3.jpg"), ("dog", "linked.jpg")]
    assert skipped(dataset) == {"cannot read the file: No such file or directory": ["gone"]}


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF"])
def test_an_image_is_found_by_its_content(tmp_path, file_format):
    make(tmp_path, "a/frame.001", content=encode(Image.new("RGB", (8, 8)), file_format))
    make(tmp_path, "a/notes", content=b"BMW parts, second delivery")
    assert found(read_dataset(tmp_path)) == [("a", "frame.001")]


def test_raw_files_beside_their_jpegs_are_listed_and_stop_nothing(tmp_path):
    dataset = read_dataset(make(tmp_path, "a/1.jpg", "a/1.CR2", "a/2.jpg", "a/2.CR2"))
    assert found(dataset) == [("a", "1.jpg"), ("a", "2.jpg")]
    assert list(skipped(dataset).values()) == [["1.CR2", "2.CR2"]]


def test_a_flat_folder_is_one_class(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path / "bolts", "a.jpg", "notes.txt"))
    assert found(read_dataset(tmp_path.relative_to(tmp_path))) == [("bolts", "a.jpg")]


@pytest.mark.parametrize("inside", ["", "images/"])
def test_images_beside_their_table_are_not_one_class(tmp_path, inside):
    make(tmp_path, f"{inside}1.jpg", f"{inside}2.jpg")
    make(tmp_path, "Labels.CSV", content=b"file,class\n1.jpg,cat\n2.jpg,dog\n")
    with pytest.raises(DataError, match=r"Labels\.CSV has several: give that table"):
        read_dataset(tmp_path)


def test_copies_count_once_and_conflicts_never(tmp_path):
    make(tmp_path, "a/1.jpg", "a/2.jpg", content=b"copy")
    make(tmp_path, "a/3.jpg", "b/4.jpg", content=b"conflict")
    dataset = read_dataset(tmp_path)
    assert found(dataset) == [("a", "1.jpg")]
    assert (dataset.labels, dataset.folder_labels) == (["a"], ["a", "b"])
    assert skipped(dataset) == {
        "an exact copy of another file": ["2.jpg"],
        "the same file under two labels": ["3.jpg", "4.jpg"],
    }


def test_each_file_keeps_its_own_hash_past_an_unreadable_one(tmp_path):
    make(tmp_path, *(f"a/{number:03}.jpg" for number in range(200)))
    (tmp_path / "a/070.jpg").write_bytes(b"")
    dataset = read_dataset(tmp_path)
    assert skipped(dataset) == {"the file is empty": ["070.jpg"]}
    digests = [hashlib.sha256(sample.path.read_bytes()).digest() for sample in dataset.samples]
    assert dataset.hashes.tolist() == [int.from_bytes(digest[:8]) for digest in digests]
    assert len(digests) == 199


def test_over_a_tenth_unreadable_stops(tmp_path):
    make(tmp_path, *TWENTY)
    for name in TWENTY[:2]:
        (tmp_path / name).write_bytes(b"")
    assert len(read_dataset(tmp_path).samples) == 18
    (tmp_path / TWENTY[2]).write_bytes(b"")
    with pytest.raises(DataError, match=r"3 of the 20 .* such as .*0\.jpg: the file is empty"):
        read_dataset(tmp_path)


def test_shared_files_are_found_under_any_name(tmp_path):
    fitted = read_dataset(make(tmp_path / "one", "a/1.jpg", content=b"same"))
    make(tmp_path / "two", "a/renamed.jpg", content=b"same")
    other = read_dataset(make(tmp_path / "two", "a/1.jpg"))
    other.skip(other.shared_with(fitted.hashes), "fitted")
    assert (found(other), skipped(other)) == ([("a", "1.jpg")], {"fitted": ["renamed.jpg"]})


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(make(tmp_path, "1.jpg") / "pipe.jpg")
    make(tmp_path, "list.txt", content=b"1.jpg 0\npipe.jpg 0\n")
    assert found(read_dataset(tmp_path / "list.txt")) == [("0", "1.jpg")]
    assert [sample.path.name for sample in read_dataset(tmp_path).samples] == ["1.jpg"]


@pytest.mark.parametrize(
    ("train", "val", "test"),
    [
        ("train", "val", "test"),
        ("Train", "valid", "Test"),
        ("training", "validation", "testing"),
        ("training_set", "val-data", "test images"),
    ],
)
def test_splits_are_not_classes(tmp_path, train, val, test):
    make(tmp_path, f"{train}/a/1.jpg", f"{val}/a/2.jpg", f"{test}/a/3.jpg", "masks/1.png")
    for split, name in {"train": "1.jpg", "val": "2.jpg", "test": "3.jpg"}.items():
        assert has_split(tmp_path, split)
        assert found(read_dataset(tmp_path, split=split)) == [("a", name)]
    assert skipped(read_dataset(tmp_path)) == {"beside the splits": ["masks"]}


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("train/1.jpg car/2.jpg", ["car", "train"]),
        ("train/1.jpg train/more/2.jpg car/3.jpg", ["car", "train"]),
        ("train/x/1.jpg train/y/2.jpg a/3.jpg b/4.jpg c/5.jpg", ["a", "b", "c", "train"]),
        ("train/car/1.jpg train/train/2.jpg", ["car", "train"]),
        ("train/a/1.jpg test/2.jpg", ["a"]),
        ("train/1.jpg test/2.jpg", ["bolts"]),
    ],
)
def test_a_train_may_be_a_class(tmp_path, names, labels):
    assert read_dataset(make(tmp_path / "bolts", *names.split())).labels == labels


def test_only_splits_with_images_count(tmp_path):
    make(tmp_path, "train/a/1.jpg", "val/a/.gitkeep")
    assert not has_split(tmp_path, "val")
    assert not has_split(tmp_path / "train", "train")
    assert not has_split(tmp_path / "absent", "train")
    assert found(read_dataset(tmp_path / "train", split="test")) == [("a", "1.jpg")]


@pytest.mark.parametrize(
    ("names", "split", "phrase"),
    [
        ("notes.txt", "train", "no usable images"),
        ("a/1.dng", "train", "save it as PNG or JPEG"),
        ("caf\udce9/1.jpg", "train", "is not UTF-8 text: rename it"),
        ("val/a/1.jpg test/a/2.jpg", "train", "splits test, val, but no train"),
        ("train/a/1.jpg val/a/2.jpg valid/a/3.jpg", "train", "the same split"),
        ("train/a/1.jpg train/b/2.jpg eval/a/3.jpg", "train", "a split, or a class beside eval"),
        ("train/1.jpg test/2.jpg car/3.jpg", "train", "a split, or a class beside car"),
        ("unzipped/train/a/1.jpg unzipped/test/a/2.jpg", "train", "unzipped holds splits"),
        ("train/a/1.jpg val/2.jpg", "val", "val has no class folders"),
    ],
)
def test_what_is_unclear_is_refused_by_its_cause(tmp_path, names, split, phrase):
    with pytest.raises(DataError, match=phrase):
        read_dataset(make(tmp_path, *names.split()), split=split)


def test_unknown_images_need_no_class(tmp_path):
    root = make(tmp_path / "junk", "cups/1.jpg", "2.jpg")
    assert found(read_dataset(root, labelled=False)) == [("cups", "1.jpg"), ("junk", "2.jpg")]


def test_ninco_gives_the_same_from_its_folders_and_its_table(tmp_path):
    names = ["NINCO_OOD_classes/donuts/1.jpg", "NINCO_OOD_classes/s_sky/2.JPG"]
    root = make(tmp_path / "NINCO", *names)
    table = tmp_path / "NINCO_OOD_classes.csv"
    table.write_text(f"image_location,class\n{names[0]},donuts\n{names[1]},s_sky\n")
    listed = read_dataset(table, root=root, split="test", labelled=False)
    assert found(listed) == [("donuts", "1.jpg"), ("s_sky", "2.JPG")]
    assert listed.samples == read_dataset(root / "NINCO_OOD_classes", labelled=False).samples


def test_an_openood_list(tmp_path):
    root = make(tmp_path / "images", "val/a 1.JPEG", "val/2.JPEG", "ninco/donuts/3.jpg")
    make(tmp_path, "known.txt", content=b"val/a 1.JPEG 1\nval/2.JPEG 0\nninco/donuts/3.jpg -1\n")
    make(tmp_path, "unknown.txt", content=b"ninco/donuts/3.jpg -1\n")
    known = read_dataset(tmp_path / "known.txt", root=root)
    assert found(known) == [("1", "a 1.JPEG"), ("0", "2.JPEG")]
    assert skipped(known) == {"class -1, an unknown image": ["3.jpg"]}
    unknown = read_dataset(tmp_path / "unknown.txt", root=root, labelled=False)
    assert found(unknown) == [("donuts", "3.jpg")]


@pytest.mark.parametrize(
    ("text", "gate_labels", "labels"),
    [
        ("1.jpg 2\n2.jpg 0", ["dog", "emu", "cat"], ["cat", "dog"]),
        ("1.jpg\t2\n2.jpg\t0", ["dog", "emu", "cat"], ["cat", "dog"]),
        ("1.jpg 2\n2.jpg 0", ["0", "10", "11", "2"], ["2", "0"]),
        ("1.jpg 2\n2.jpg 1", ["dog", "cat"], ["2", "1"]),
        ("path,label\n1.jpg,1\n2.jpg,0", ["dog", "cat"], ["1", "0"]),
    ],
)
def test_only_a_lists_numbers_become_names(tmp_path, text, gate_labels, labels):
    make(tmp_path, "1.jpg", "2.jpg")
    dataset = read_dataset(make(tmp_path, "list.txt", content=text.encode()) / "list.txt")
    dataset.relabel(gate_labels)
    assert [sample.label for sample in dataset.samples] == labels
    assert dataset.folder_labels == sorted(labels)
