import csv
import io
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodgate import DataError
from oodgate.classify import find_files
from oodgate.datasets.dataset import has_split, read_dataset
from oodgate.datasets.tables import open_table
from tests.app.datasets.files import found, make, skipped

CLEAN = "path,label\na/1.jpg,007\na/2.jpg,7\nb/é 3.jpg,café noir\n"
EXPECTED = [("007", "1.jpg"), ("7", "2.jpg"), ("café noir", "é 3.jpg")]
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "other headings": CLEAN.replace("path,label", "File Name,CLASS"),
    "blank rows": "\n,\n" + CLEAN.replace("\n", "\n\n,\n"),
    "title": "Images\nTaken in May, by line 2; checked\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "backslashes": CLEAN.replace("/", "\\"),
    "padding": CLEAN.replace(",", " , ").replace("\n", " ,,\n"),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "no header": CLEAN.removeprefix("path,label\n"),
    "two joined": CLEAN.replace("a/2", "\ufeffpath,label\na/2"),
    "macOS accents": unicodedata.normalize("NFD", CLEAN),
    "pasted": CLEAN.replace(" noir", "\xa0noir\u200b").replace("a/1", "\u202aa/1"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "comments": "# By line 2\n" + CLEAN.replace("a/2", "# Second day\na/2"),
    "notes": CLEAN.replace("label", "label,note").replace("007", '007,"dark, so\nsee a/2.jpg"'),
}
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return make(tmp_path_factory.mktemp("images"), "a/1.jpg", "a/2.jpg", "b/é 3.jpg", "b/scan")


def save(folder, text):
    (folder / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "table.csv"


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(images, form):
    dataset = read_dataset(save(images, SAVED[form]))
    assert (found(dataset), skipped(dataset)) == (EXPECTED, {})


def test_paths_start_at_the_root_unless_absolute(images, tmp_path):
    table = save(tmp_path, CLEAN.replace("a/1", f"{images}/a/1"))
    assert found(read_dataset(table, root=images)) == EXPECTED
    with pytest.raises(DataError, match=r"2 of the 3 .* No such file.* with \W+root"):
        read_dataset(table)
    with pytest.raises(DataError, match=r"no folder at .*absent: give \W+root"):
        read_dataset(table, root=tmp_path / "absent")


def test_a_lost_file_is_listed(images):
    dataset = read_dataset(save(images, CLEAN + "a/lost.jpg,7\nb/scan,7\n"))
    assert found(dataset) == [*EXPECTED, ("7", "scan")]
    assert list(skipped(dataset).values()) == [["lost.jpg"]]


def test_groups_and_splits(images):
    rows = "Group,split,label,path\n01,Train,A,a/1.jpg\n,train,a,a/2.jpg\n1,valid,a,b/scan\n"
    table = save(images, rows)
    assert [(s.label, s.group) for s in read_dataset(table).samples] == [("A", "01"), ("a", None)]
    assert found(read_dataset(table, split="val")) == [("a", "scan")]
    assert (has_split(table, "val"), has_split(table, "test")) == (True, False)
    assert not has_split(save(images, CLEAN), "train")


def test_a_label_may_start_like_a_comment(images):
    assert read_dataset(save(images, "label,path\n# 8 screw,a/1.jpg\n")).labels == ["# 8 screw"]


def test_a_split_is_found_without_the_images(tmp_path):
    assert has_split(save(tmp_path, "path,label,split\nscan1,a,train\nscan2,a,val\n"), "val")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "is empty"),
        ("path,label\n", "no usable images"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (b"PK\3\4\0\0", "NUL bytes"),
        ("x" * 200_000, "over 100000 characters"),
        ("id,breed\na/1.jpg,pug\n", "no column of paths .line 1 reads 'id,breed'"),
        ("path,breed\na/1.jpg,pug\n", "has no labels"),
        ("path,breed,dark,wet\na/1.jpg,pug,0,1\n", "has no labels"),
        ('path,label\na/1.jpg,"{""choices"": [""a"", ""b""]}"\n', "line 2: .* several labels"),
        ("file,image,label\na/1.jpg,a/2.jpg,x\n", "'file' and 'image' may both be the path"),
        (CLEAN + "b/scan,\n", "line 5: 'b/scan' has no label"),
        (CLEAN + ",cat\n", "line 5: 'cat' has no path"),
        (CLEAN + "Total,3\n", "line 5: 'Total' is no file"),
        (CLEAN + "b/scan,Café noir\n", "line 5: .* differ only in case"),
        (CLEAN + "b/scan,nuts, salted\n", "line 5: 'salted' is past the last column"),
        (CLEAN.replace("007", '"007'), "line 2: .* close its quote"),
        ('path,label,note\na/1.jpg,x,"dark\na/2.jpg,x,\n', "line 2: .* close its quote"),
        ("path,label,split\na/1.jpg,x,2\n", "line 2: '2' is no split"),
        ("path,label,split\na/1.jpg,x,test\n", "but no train images"),
        ("a/1.jpg 0\na/2.jpg\n", "line 2: 'a/2.jpg' is not a path and a class number"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_what_is_unclear_is_refused_by_its_cause(images, text, phrase):
    with pytest.raises(DataError, match=phrase):
        read_dataset(save(images, text))


CELLS = st.text(
    st.sampled_from(",;\t|\"' #=0") | st.characters(categories=["L", "N", "P", "S"]), min_size=1
).filter(lambda text: text == text.strip())


@SEEDED
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=5),
    order=st.permutations(range(3)),
    title=st.sampled_from([[], [["Images"]], [["Labels", "May"], []]]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    lineterminator=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_what_a_spreadsheet_writes_is_read_back(
    images, rows, order, title, case, encoding, **style
):
    rows = [(name + "1.jpg", label, group) for name, label, group in rows]
    text = io.StringIO()
    records = [[case(name) for name in ("path", "label", "group")], *rows]
    csv.writer(text, **style).writerows(title + [[row[i] for i in order] for row in records])
    table = open_table(save(images, text.getvalue().encode(encoding)))
    assert [(row.path, row.label, row.group) for row in table.rows()] == rows


PIECES = st.sampled_from(
    [*',;\t"\n\r \\/#\0', "path", "label", "split", "a/1.jpg", " -1", " 0", "val", "..", "é" * 300]
).map(str.encode) | st.binary(max_size=3)


@SEEDED
@given(
    text=st.sampled_from([*SAVED.values(), "", "a/1.jpg 0\na/2.jpg 1\n"]),
    edits=st.lists(st.tuples(st.integers(0, 80), st.integers(0, 3), PIECES), max_size=6),
    labelled=st.booleans(),
)
def test_a_damaged_table_gives_real_files_or_a_data_error(images, text, edits, labelled):
    content = bytearray(text.encode())
    for start, length, piece in edits:
        content[start : start + length] = piece
    table = save(images, bytes(content))
    with suppress(DataError):
        assert find_files([table])
    with suppress(DataError):
        samples = read_dataset(table, labelled=labelled).samples
        assert samples
        assert all(sample.label and sample.path.is_file() for sample in samples)
