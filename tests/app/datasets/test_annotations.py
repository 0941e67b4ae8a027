import pytest

from oodgate import DataError
from oodgate.datasets.dataset import read_dataset
from tests.app.datasets.files import found, make, skipped

YOLO = "0 0.5 0.5 0.25 0.3\n"
COCO = '{"images": [{"file_name": "1.jpg"}], "annotations": [{"bbox": [1, 2, 3, 4]}]}'
VOC = "<annotation><object><bndbox></bndbox></object></annotation>"
BOXES = "filename,width,height,class,xmin,ymin,xmax,ymax\n1.jpg,9,9,cat,1,2,3,4\n"
TABLES = {
    "metadata.jsonl": '{"file_name": "1.jpg", "label": "cat"}\n',
    "labels.json": '{"1.jpg": "cat", "2.jpg": "dog"}',
    "meta/export.xlsx": "PK\3\4\0",
    "export.ODS": "PK\3\4\0",
    "metadata.csv": "file_name,breed\n1.jpg,pug\n2.jpg,collie\n",
    "train.csv": "id,breed\n1,pug\n2,collie\n",
    "broken.csv": "path,label\n1.jpg,cat,extra\n2.jpg,dog\n",
    "truth.txt": "1.jpg pug\n2.jpg collie\n",
    "list.txt": "1 pug\n2 collie\n",
    "labels.txt": "pug\ncollie\n",
    "1.txt": "pug",
}
NOT_READ = "not read, as the labels come from the folders"


@pytest.mark.parametrize(
    ("images", "annotation", "text"),
    [
        ("images/1.jpg", "labels/1.txt", YOLO),
        ("1.jpg", "1.txt", YOLO),
        ("train/images/1.jpg valid/images/2.jpg", "train/labels/1.txt", YOLO),
        ("images/train/1.jpg images/val/2.jpg", "labels/train/1.txt", YOLO),
        ("images/1.jpg", "data.yaml", "train: images\nnames:\n  0: cat\n"),
        ("train/1.jpg valid/2.jpg", "train/_annotations.coco.json", COCO),
        ("train2017/1.jpg val2017/2.jpg", "annotations/instances_train2017.json", COCO),
        ("JPEGImages/1.jpg SegmentationClass/1.png", "Annotations/1.xml", VOC),
        ("train/1.jpg valid/2.jpg", "train/_annotations.csv", BOXES),
    ],
)
def test_a_detection_set_is_named_but_serves_as_unknown_images(tmp_path, images, annotation, text):
    make(make(tmp_path, *images.split()), annotation, content=text.encode())
    for source in (tmp_path, tmp_path / annotation):
        with pytest.raises(DataError, match=r"detection set.* Crop the regions into class folders"):
            read_dataset(source)
    assert read_dataset(tmp_path, labelled=False).samples


def test_a_detection_sets_images_alone_are_one_class(tmp_path):
    make(make(tmp_path, "images/1.jpg"), "labels/1.txt", content=YOLO.encode())
    assert found(read_dataset(tmp_path / "images")) == [("images", "1.jpg")]


@pytest.mark.parametrize("inside", ["", "images/", "train/"])
@pytest.mark.parametrize("name", TABLES)
def test_a_table_that_is_not_read_stops_a_set_of_one_class(tmp_path, inside, name):
    make(make(tmp_path, f"{inside}1.jpg", f"{inside}2.jpg"), name, content=TABLES[name].encode())
    with pytest.raises(DataError, match=rf"{name.split('/')[-1]} .* move it away if one class"):
        read_dataset(tmp_path)
    assert len(read_dataset(tmp_path, labelled=False).samples) == 2


@pytest.mark.parametrize("name", TABLES)
def test_a_table_beside_class_folders_is_named(tmp_path, name):
    make(make(tmp_path, "a/1.jpg", "b/2.jpg"), name, content=TABLES[name].encode())
    dataset = read_dataset(tmp_path)
    assert (dataset.labels, dataset.skipped[NOT_READ]) == (["a", "b"], [tmp_path / name])


def test_a_split_with_one_of_the_classes_is_not_a_set_of_one_class(tmp_path):
    make(tmp_path, "train/a/1.jpg", "train/b/2.jpg", "val/a/3.jpg", "info.json")
    assert skipped(read_dataset(tmp_path, split="val")) == {NOT_READ: ["info.json"]}


@pytest.mark.parametrize(
    ("labels", "agrees"), [("0011", True), ("aabb", True), ("xyxy", False), ("xxxx", False)]
)
def test_a_table_must_sort_the_images_as_the_class_folders_do(tmp_path, labels, agrees):
    names = ["a/1.jpg", "a/2.jpg", "b/3.jpg", "b/4.jpg"]
    rows = "\n".join(map(",".join, zip(names, labels, strict=True)))
    make(make(tmp_path, *names), "labels.csv", content=rows.encode())
    if agrees:
        assert skipped(read_dataset(tmp_path)) == {NOT_READ: ["labels.csv"]}
    else:
        with pytest.raises(DataError, match="other classes than their folders"):
            read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("README.txt", "Photos\n1.jpg is dark\n2.jpg is not\n", False),
        ("LICENSE.txt", "Copyright Acme Inc. 2024\n", False),
        ("notes.txt", "Images\nTaken in May.\nSee 1.jpg first.\n", False),
        ("CC-BY-4.0.txt", "Attribution 4.0 International\n", False),
        ("camera.yaml", "exposure: 4\n", False),
        ("licenses.csv", "file,author\n1.jpg,Ann\n2.jpg,Bo\n", True),
        ("files.txt", "1.jpg\n2.jpg\n", True),
        ("good.csv", "path,label\n1.jpg,ok\n2.jpg,ok\n", True),
    ],
)
def test_what_holds_no_classes_does_not_stop_a_set_of_one(tmp_path, name, text, named):
    root = make(make(tmp_path / "bolts", "1.jpg", "2.jpg"), name, content=text.encode())
    dataset = read_dataset(root)
    assert (dataset.labels, skipped(dataset)) == (["bolts"], {NOT_READ: [name]} if named else {})


def test_class_folders_inside_a_folder_named_images_are_not_one_class(tmp_path):
    with pytest.raises(DataError, match="images seems to hold class folders"):
        read_dataset(make(tmp_path, "images/cat/1.jpg", "images/dog/2.jpg"))


@pytest.mark.parametrize("name", ["labels.xlsx", "metadata.jsonl"])
def test_a_table_in_another_format_is_refused_with_the_way_out(tmp_path, name):
    with pytest.raises(DataError, match="not read: save it as CSV"):
        read_dataset(make(tmp_path, name) / name)
