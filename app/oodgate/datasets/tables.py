"""Reading tables of images as spreadsheets save them, and lists of `path label` lines."""

# Path.exists and its kin raise on a name that is too long, and os.path's do not.
# ruff: noqa: PTH110, PTH112, PTH113

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from oodgate.datasets import exports
from oodgate.datasets.folders import has_image_suffix
from oodgate.datasets.splits import SplitName, split_named
from oodgate.datasets.text import INVISIBLE, NotATableError, excerpt, read_lines, unquote
from oodgate.errors import DataError
from oodgate.options import argument
from oodgate.terminal import listing

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 50
# Headings, in lower case and without spaces or punctuation. An exact `path` or `label` wins.
HEADINGS = {
    "path": re.compile(
        r"paths?|(file|image|img|photo|picture)(path|name|file|filename|location)?s?"
    ),
    "label": re.compile(r"(label|class|category|choice)(name)?s?"),
    "group": re.compile("group"),
    "split": re.compile("split"),
}
LIST_LINE = re.compile(r"(.*[^\s,;|])\s+(-?[0-9]{1,18})")
COMMENT = "# "


class Row(NamedTuple):
    line: int
    path: str
    label: str
    group: str | None = None
    split: SplitName | None = None
    # Why the row gives no single class. This matters only where labels are needed.
    label_problem: str | None = None


@dataclass(frozen=True)
class TableFile:
    """A table and its layout. If it has no delimiter, it is a list with one image on each line."""

    file: Path
    folder: Path
    columns: dict[str, int]
    delimiter: str | None = None
    width: int = 0
    header_line: int = 0
    # In a one-hot table, the class that each column stands for.
    class_columns: dict[int, str] = field(default_factory=dict)
    from_label_studio: bool = False

    @property
    def has_labels(self) -> bool:
        return "label" in self.columns or bool(self.class_columns)

    @property
    def is_export(self) -> bool:
        """Whether a tool wrote it to label the images beside it. Its rows may lack a label."""
        named = self.file.name.lower() in (exports.ROBOFLOW_TABLE, exports.HUGGING_FACE_TABLE)
        # A folder's splits are its subfolders, so a table that has its own must be given itself.
        return (named or self.from_label_studio) and "split" not in self.columns

    @property
    def indexed(self) -> bool:
        """Whether the labels are class numbers, as in OpenOOD's lists."""
        return self.delimiter is None and "label" in self.columns

    def rows(self) -> Iterator[Row]:
        records = self._records() if self.delimiter else self._list_records()
        for line, cells in records:
            fields = {name: cells[index] for name, index in self.columns.items()}
            if fields["path"]:
                group = fields.get("group") or None
                split = self._split(line, fields["split"]) if "split" in fields else None
                label, problem = self._label(line, cells, fields.get("label", ""))
                yield Row(line, fields["path"], label, group, split, problem)
            elif fields.get("label"):
                raise self.error(line, f"{excerpt(fields['label'])} has no path: fill it in")

    def locate(self, row: Row) -> Path:
        name = row.path.replace("\\", "/")
        if exports.LABEL_STUDIO_URL.match(name) and not os.path.isfile(name):
            name = exports.path_in_url(name)
            if not os.path.isfile(self.folder / name) and (found := self._find(row, name)):
                return found
        if not name.isascii():
            # macOS keeps accents apart from their letters, and other systems do not.
            visible = INVISIBLE.sub("", name)
            texts = visible, visible.replace("\xa0", " ")
            forms = name, *(unicodedata.normalize(f, t) for t in texts for f in ("NFC", "NFD"))
            name = next((form for form in forms if os.path.exists(self.folder / form)), visible)
        path = self.folder / name
        # A lost image is only skipped, but this may be a total, a footnote or an image's ID.
        if not has_image_suffix(name) and not os.path.isfile(path):
            raise self.error(
                row.line,
                f"{excerpt(row.path)} is no file in {self.folder}: "
                f"write its path with the extension, check {argument('root')}, or remove the row",
            )
        return path

    def error(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.file}, line {line}: {problem}")

    @cached_property
    def _images(self) -> exports.ImageIndex:
        return exports.ImageIndex(self.folder)

    def _find(self, row: Row, name: str) -> Path | None:
        found = self._images.matches(Path(name))
        if len(found) > 1:
            raise self.error(
                row.line,
                f"{excerpt(row.path)} may be {found[0]} or {found[1]}: write its path instead",
            )
        return found[0] if found else None

    def _label(self, line: int, cells: list[str], text: str) -> tuple[str, str | None]:
        """Return a row's label, and the problem if it is not a single class."""
        if self.class_columns:
            names = self._marked_classes(line, cells)
        elif not self.from_label_studio and not text.startswith('{"choices"'):
            return text, None
        elif (choices := exports.label_studio_choices(text)) is not None:
            names = choices
        else:
            return "", (
                "has regions, as in a detection set, or another annotation that is no choice: "
                "crop the regions into class folders, or label each image with one choice"
            )
        if len(names) > 1:
            return " + ".join(names), (
                f"has several labels ({listing(names, 5)}), and a gate is not multi-label: "
                "keep one, make the combination a class of its own, or remove the row"
            )
        return "".join(names), None

    def _marked_classes(self, line: int, cells: list[str]) -> list[str]:
        names = []
        for index, name in self.class_columns.items():
            if (marked := exports.ONE_HOT_CELLS.get(cells[index])) is None:
                raise self.error(line, f"{name!r} holds {excerpt(cells[index])}: write 0 or 1")
            if marked and not exports.ROBOFLOW_NO_CLASS.fullmatch(name):
                names.append(name)
        return names

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        lines = islice(read_lines(self.file), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.delimiter or ",", skipinitialspace=True)
        end = self.header_line
        try:
            for record in reader:
                line, end = end + 1, self.header_line + reader.line_num
                cells = [cell.strip() for cell in record] + [""] * (self.width - len(record))
                path = cells[self.columns["path"]]
                if cells[0].startswith(COMMENT) and not has_image_suffix(path):
                    continue
                if extra := next(filter(None, cells[self.width :]), None):
                    problem = f"{excerpt(extra)} is past the last column"
                    raise self.error(line, f"{problem}: quote cells that hold {self.delimiter!r}")
                if end > line and self._swallows_rows(cells):
                    raise self.error(line, "a cell has a line break: remove it, or close its quote")
                # Tables that were joined repeat their header.
                if has_image_suffix(path) or not HEADINGS["path"].fullmatch(_heading(path)):
                    yield line, cells
        except csv.Error as error:
            raise self.error(end + 1, "a cell runs on too long: close its quote") from error

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Return whether an unclosed quote took in later rows. A note may hold line breaks."""
        for index, cell in enumerate(cells):
            for text in cell.splitlines()[1:]:
                pieces = text.split(self.delimiter)
                names_image = any(has_image_suffix(piece.strip(' "')) for piece in pieces)
                if index in self.columns.values() or (len(pieces) >= self.width and names_image):
                    return True
        return False

    def _list_records(self) -> Iterator[tuple[int, list[str]]]:
        for line, text in _content(read_lines(self.file)):
            if not self.indexed:
                yield line, [unquote(text)]
            elif match := LIST_LINE.fullmatch(text):
                yield line, [unquote(match[1]), match[2]]
            else:
                raise self.error(line, f"{excerpt(text)} is not a path and a class number: fix it")

    def _split(self, line: int, name: str) -> SplitName:
        if split := split_named(name):
            return split
        problem = f"{excerpt(name)} is no split"
        raise self.error(line, f"{problem}: write train, val or test, or rename the column")


def open_table(file: Path, root: Path | None = None) -> TableFile:
    """Find the layout from the first lines. Paths start at `root`, or else the table's folder."""
    if root and not os.path.isdir(root):
        raise DataError(
            f"there is no folder at {root}: give {argument('root')} the folder where paths start"
        )
    folder = root or file.parent
    head = list(_content(islice(read_lines(file), MOST_TITLE_LINES + 1)))
    if table := _with_header(file, folder, head):
        return table
    if not head:
        raise NotATableError(f"{file} is empty: list a path and a label in each row")
    line, text = head[0]
    if not LIST_LINE.fullmatch(text) or "\t" not in text:
        for delimiter in DELIMITERS:
            cells = _cells(text, delimiter)
            if len(cells) == 2 and has_image_suffix(cells[0]):
                return TableFile(file, folder, {"path": 0, "label": 1}, delimiter, width=2)
    if has_image_suffix(unquote(text)):
        return TableFile(file, folder, {"path": 0})
    if (match := LIST_LINE.fullmatch(text)) and re.search(r"[./\\]", match[1]):
        return TableFile(file, folder, {"path": 0, "label": 1})
    raise NotATableError(
        f"{file} has no column of paths (line {line} reads {excerpt(text)}): "
        "head the columns path and label"
    )


def _with_header(file: Path, folder: Path, head: list[tuple[int, str]]) -> TableFile | None:
    """Take as header the line above the data that names most columns, as a title may name one."""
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
    rows = [_cells(text, delimiter) for number, text in head if number > line]
    class_columns = _class_columns(file, cells, found, rows)
    found = _named_columns(["" if i in class_columns else cell for i, cell in enumerate(cells)])
    for name, (first, *rivals) in found.items():
        if rivals:
            raise DataError(
                f"{file}, line {line}: {cells[first]!r} and {cells[rivals[0]]!r} may both be the "
                f"{name}: head just one column {name}"
            )
    columns = {name: indices[0] for name, indices in found.items()}
    from_label_studio = not exports.LABEL_STUDIO_HEADINGS.isdisjoint(map(_heading, cells))
    return TableFile(
        file, folder, columns, delimiter, len(cells), line, class_columns, from_label_studio
    )


def _class_columns(
    file: Path, header: list[str], found: dict[str, list[int]], rows: list[list[str]]
) -> dict[int, str]:
    """Return the class of each column if the table is one-hot, and otherwise nothing."""
    path = next(i for i, name in enumerate(header) if HEADINGS["path"].fullmatch(_heading(name)))
    others = {index: name for index, name in enumerate(header) if name and index != path}
    # Roboflow's classes may have any name, even `group` or `label`.
    from_roboflow = file.name.lower() == exports.ROBOFLOW_TABLE
    if not from_roboflow or len(others) == 1:
        if "label" in found:
            return {}
        named = {index for indices in found.values() for index in indices}
        others = {index: name for index, name in others.items() if index not in named}
    classes = {index: name for index, name in others.items() if _holds_marks(rows, index)}
    if any(index not in classes for index in found.get("label", [])):
        return {}
    # In another table, a column of text may be the label, and the marks mere attributes.
    return classes if from_roboflow or len(classes) == len(others) > 1 else {}


def _holds_marks(rows: list[list[str]], index: int) -> bool:
    """Return whether most cells of a column are 0 or 1, so that a slip is reported by its line."""
    cells = [row[index] for row in rows if index < len(row) and row[index]]
    return 2 * sum(cell in exports.ONE_HOT_CELLS for cell in cells) >= len(cells)


def _named_columns(cells: list[str]) -> dict[str, list[int]]:
    headings, found = [_heading(cell) for cell in cells], {}
    for name, pattern in HEADINGS.items():
        exact = [index for index, heading in enumerate(headings) if heading == name]
        if indices := exact or [i for i, text in enumerate(headings) if pattern.fullmatch(text)]:
            found[name] = indices
    return found


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _cells(text: str, delimiter: str) -> list[str]:
    """Split one line into cells, and drop the empty ones at its end."""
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
