"""Reading tables of images as spreadsheets save them, and lists of `path label` lines."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from oodgate.errors import DataError
from oodgate.offline.folders import has_image_suffix
from oodgate.offline.splits import SPLIT_NAMES, Split

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 50
# Headings, in lower case and without spaces or punctuation. A column's own name beats the others.
HEADINGS = {
    "path": re.compile(
        r"paths?|(file|image|img|photo|picture)(s|path|name|file|filename|location)?"
    ),
    "label": re.compile(r"(label|class|category)(s|name)?"),
    "group": re.compile("group"),
    "split": re.compile("split"),
}
LIST_LINE = re.compile(r"(.*[^\s,;|])\s+(-?[0-9]{1,18})")
COMMENT = "# "


class NotATableError(DataError):
    """The file is no table or list at all, as opposed to one with a bad row."""


class Row(NamedTuple):
    line: int
    path: Path
    label: str
    group: str | None = None
    split: Split | None = None


@dataclass(frozen=True)
class Table:
    """A file whose layout is known. Without a delimiter it is a list, one image a line."""

    file: Path
    folder: Path
    columns: dict[str, int]
    delimiter: str | None = None
    width: int = 0
    header_line: int = 0

    @property
    def indexed(self) -> bool:
        """Whether the labels are class numbers, as in OpenOOD's lists."""
        return self.delimiter is None and "label" in self.columns

    def rows(self) -> Iterator[Row]:
        records = self._records() if self.delimiter else self._list_records()
        for line, cells in records:
            fields = {name: cells[index] for name, index in self.columns.items()}
            if fields["path"]:
                label, group = fields.get("label", ""), fields.get("group") or None
                split = self._split(line, fields["split"]) if "split" in fields else None
                yield Row(line, self._locate(fields["path"]), label, group, split)
            elif fields.get("label"):
                raise self.error(line, f"{_quote(fields['label'])} has no path: fill it in")

    def error(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.file}, line {line}: {problem}")

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        lines = islice(_lines(self.file), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.delimiter or ",", skipinitialspace=True)
        end = self.header_line
        try:
            for record in reader:
                line, end = end + 1, self.header_line + reader.line_num
                cells = [cell.strip() for cell in record] + [""] * (self.width - len(record))
                if cells[0].startswith(COMMENT) and not has_image_suffix(cells[0]):
                    continue
                if extra := next(filter(None, cells[self.width :]), None):
                    problem = f"{_quote(extra)} is past the last column"
                    raise self.error(line, f"{problem}: quote cells that hold {self.delimiter!r}")
                if end > line and self._swallows_rows(cells):
                    raise self.error(line, "a cell runs over several rows: close its quote")
                # Tables that were joined repeat their header.
                if not HEADINGS["path"].fullmatch(_heading(cells[self.columns["path"]])):
                    yield line, cells
        except csv.Error as error:
            raise self.error(end + 1, "a cell runs on too long: close its quote") from error

    def _swallows_rows(self, cells: list[str]) -> bool:
        """A note may hold line breaks; an unclosed quote takes the rows below into its cell."""
        for index, cell in enumerate(cells):
            for text in cell.splitlines()[1:]:
                pieces = text.split(self.delimiter)
                names_image = any(has_image_suffix(piece.strip(' "')) for piece in pieces)
                if index in self.columns.values() or (len(pieces) >= self.width and names_image):
                    return True
        return False

    def _list_records(self) -> Iterator[tuple[int, list[str]]]:
        for line, text in _content(_lines(self.file)):
            if not self.indexed:
                yield line, [text.strip().strip('"')]
            elif match := LIST_LINE.fullmatch(text):
                yield line, [match[1].strip().strip('"'), match[2]]
            else:
                raise self.error(line, f"{_quote(text)} is not a path and a class number: fix it")

    def _split(self, line: int, name: str) -> Split:
        if name.lower() not in SPLIT_NAMES:
            raise self.error(line, f"{_quote(name)} is no split: write train, val or test")
        return SPLIT_NAMES[name.lower()]

    def _locate(self, cell: str) -> Path:
        cell = cell.replace("\\", "/")
        if not cell.isascii():
            # A name that was copied from macOS keeps its accents apart from their letters.
            for form in (cell, *(unicodedata.normalize(form, cell) for form in ("NFC", "NFD"))):
                if os.path.exists(self.folder / form):  # noqa: PTH110  Path.exists can raise.
                    return self.folder / form
        return self.folder / cell


def open_table(file: Path, root: Path | None = None) -> Table:
    """Find the layout from the first lines. Paths start at `root`, or else the table's folder."""
    if root and not os.path.isdir(root):  # noqa: PTH112
        raise DataError(f"there is no folder at {root}: give --root the folder where paths start")
    folder = root or file.parent
    head = list(_content(islice(_lines(file), MOST_TITLE_LINES + 1)))
    if table := _with_header(file, folder, head):
        return table
    if not head:
        raise NotATableError(f"{file} lists no images: check the file")
    line, text = head[0]
    if not LIST_LINE.fullmatch(text) or "\t" not in text:
        for delimiter in DELIMITERS:
            cells = _cells(text, delimiter)
            if len(cells) == 2 and has_image_suffix(cells[0]):
                return Table(file, folder, {"path": 0, "label": 1}, delimiter, width=2)
    if has_image_suffix(text.strip('"')):
        return Table(file, folder, {"path": 0})
    if (match := LIST_LINE.fullmatch(text)) and re.search(r"[./\\]", match[1]):
        return Table(file, folder, {"path": 0, "label": 1})
    raise NotATableError(
        f"{file} has no column of paths (line {line} reads {_quote(text)}): "
        "head the columns path and label"
    )


def _with_header(file: Path, folder: Path, head: list[tuple[int, str]]) -> Table | None:
    """The header is the line above the data that names most columns: a title may name one."""
    candidates = []
    for line, text in head:
        readings = [(delimiter, _cells(text, delimiter)) for delimiter in DELIMITERS]
        if any(has_image_suffix(cell) for _, cells in readings for cell in cells):
            break
        for delimiter, cells in readings:
            if "path" in (found := _named_columns(cells)):
                candidates.append((line, delimiter, cells, found))
    if not candidates:
        return None
    line, delimiter, cells, found = max(candidates, key=lambda c: (len(c[3]), len(c[2])))
    for name, (first, *rivals) in found.items():
        if rivals:
            raise DataError(
                f"{file}, line {line}: {cells[first]!r} and {cells[rivals[0]]!r} may both be the "
                f"{name}: head just one column {name}"
            )
    columns = {name: indices[0] for name, indices in found.items()}
    return Table(file, folder, columns, delimiter, len(cells), line)


def _named_columns(cells: list[str]) -> dict[str, list[int]]:
    headings, found = [_heading(cell) for cell in cells], {}
    for name, pattern in HEADINGS.items():
        exact = [index for index, heading in enumerate(headings) if heading == name]
        if indices := exact or [i for i, text in enumerate(headings) if pattern.fullmatch(text)]:
            found[name] = indices
    return found


def _heading(cell: str) -> str:
    return re.sub(r"[\s_\-#:*\ufeff]", "", cell).lower()


def _cells(text: str, delimiter: str) -> list[str]:
    """One line's cells, up to the last that holds something."""
    try:
        record = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    cells = [cell.strip() for cell in record]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(lines, 1):
        if text.strip().strip(DELIMITERS) and not text.startswith(COMMENT):
            yield line, text.rstrip()


def _lines(file: Path) -> Iterator[str]:
    not_text = NotATableError(
        f'{file} is not UTF-8 text: give a folder, or save the table as "CSV UTF-8"'
    )
    try:
        with file.open(encoding="utf-8-sig") as lines:
            for text in lines:
                if "\0" in text:
                    raise not_text
                yield text
    except UnicodeDecodeError as error:
        raise not_text from error
    except OSError as error:
        raise NotATableError(f"cannot read {file} ({error.strerror}): check the path") from error


def _quote(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "...")
