import pytest

from oodgate import DataError
from oodgate.datasets.text import read_labels


@pytest.mark.parametrize(
    "text",
    [
        "nuts, salted\n007\ncafé noir",
        "\ufeffnuts, salted\r\n007\r\ncafé noir\r\n\r\n",
        '"nuts, salted"\n007\ncafé noir\n',
        " nuts, salted \n\n007\u200b\ncafe\u0301\xa0noir\n",
    ],
)
def test_labels_keep_their_order_however_they_are_saved(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels.txt") == ["nuts, salted", "007", "café noir"]


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (None, "cannot read"),
        (b"\n", "no labels"),
        (b"caf\xe9", "not UTF-8"),
        (b"crane\ncat\ncrane\n", "repeats 'crane' on lines 1 and 3"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, content, phrase):
    if content:
        (tmp_path / "labels.txt").write_bytes(content)
    with pytest.raises(DataError, match=phrase):
        read_labels(tmp_path / "labels.txt")
