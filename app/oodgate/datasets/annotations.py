"""Deciding whether the folders give the labels, or a file that lies beside the images does."""

import mmap
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from oodgate.datasets.folders import files_with_suffix, has_image_suffix
from oodgate.datasets.tables import TABLE_SUFFIXES, TableFile, open_table
from oodgate.datasets.text import read_lines
from oodgate.errors import DataError

UNREAD_TABLE_SUFFIXES = frozenset(
    ".json .jsonl .mat .ndjson .numbers .ods .parquet .xls .xlsm .xlsx .xml".split()  # noqa: SIM905
)
# These hold prose or settings more often than labels, so their content decides.
TEXT_SUFFIXES = frozenset({".txt", ".yaml", ".yml"})
NOTE_NAME = re.compile(
    r"read_?me|licen[cs]e|copy(ing|right)|credits|attribution|citation", re.IGNORECASE
)
LABELS_NAME = re.compile("label|class|annotation", re.IGNORECASE)
# Detection sets and exports keep all classes together in folders with these names.
NO_CLASS_NAME = re.compile(r"(jpeg)?images|imgs|(train|val|test)[0-9]{4}", re.IGNORECASE)
LINES_SAMPLED = 20
# Below this share of images sorted alike, a table and the folders mean different classes.
LEAST_AGREEMENT = 0.9

_JSON_REGIONS = rb'"(bbox|segmentation|shapes|coordinates|rectanglelabels|polygonlabels)"\s*:'
_CSV_REGIONS = rb"(?i)\A[^\r\n]*\bx_?min\b[^\r\n]*\by_?max\b"
_YOLO_SETTINGS = rb"(?m)^(nc|names):"
REGION_PATTERNS = {
    ".csv": _CSV_REGIONS,
    ".json": _JSON_REGIONS,
    ".jsonl": _JSON_REGIONS,
    ".tsv": _CSV_REGIONS,
    ".txt": rb"\A\s*[0-9]+([ \t]+[-+.e0-9]+){4}",
    ".xml": rb"<(bndbox|box|polygon)\b",
    ".yaml": _YOLO_SETTINGS,
    ".yml": _YOLO_SETTINGS,
}


def find_annotations(folder: Path, images: Iterable[Path], ignored: Iterable[Path]) -> list[Path]:
    """Return the files below `folder` that may hold labels, without entering `ignored` folders."""
    suffixes = TABLE_SUFFIXES | UNREAD_TABLE_SUFFIXES | TEXT_SUFFIXES
    files = list(files_with_suffix(folder, suffixes, ignored))
    stems = {image.stem for image in images} if files else set()
    return [f for f in files if f.suffix.lower() not in TEXT_SUFFIXES or _is_about_images(f, stems)]


def choose_table(
    annotations: list[Path], folder_labels: Mapping[Path, str], *, has_classes: bool
) -> TableFile | None:
    """Return the export that labels the images, or None if their folders do.

    Args:
        annotations: The files beside the images that may hold labels.
        folder_labels: Each image, with the label that its folder gives it.
        has_classes: Whether there are several class folders.

    Raises:
        DataError: If the labels are likely in a file that is not read without being asked for.
    """
    suspects = [file for file in annotations if not NOTE_NAME.match(file.name)]
    stems = {image.stem for image in folder_labels}
    # There may be a caption for each image, which would be slow to try as a table.
    tables = [t for file in suspects if file.stem not in stems and (t := _labelled_table(file))]
    if has_classes:
        tables = [table for table in tables if _contradicts(table, folder_labels)]
    exports = [table for table in tables if table.is_export]
    if len(exports) > 1:
        raise DataError(
            f"{exports[0].file} and {exports[1].file} both label the images: "
            "give the table to use, or join them into one"
        )
    if exports:
        return exports[0]
    if not has_classes:
        _require_no_labels(suspects)
    elif tables:
        raise DataError(
            f"{tables[0].file} sorts the images into other classes than their folders do: "
            "give that table, or move it away if the folders are the classes"
        )
    return None


def require_labelled_table(file: Path) -> None:
    """Refuse a detection set's annotations, and a table in a format that is not read."""
    _require_no_regions([file])
    if file.suffix.lower() in UNREAD_TABLE_SUFFIXES:
        raise DataError(
            f"{file} is in a format that is not read: save it as CSV with columns path and label"
        )


def _require_no_labels(files: list[Path]) -> None:
    """Refuse to take images for one class if any of these files may say otherwise."""
    _require_no_regions(files)
    for file in files:
        try:
            require_labelled_table(file)
            table = open_table(file)
            labels = {row.label for row in table.rows()}
        except DataError as error:
            problem = f"{file.name} may hold labels ({error}). Give it once it can be read"
        else:
            if len(labels) > 1:
                problem = f"{file} has several: give that table"
            elif not table.has_labels and table.width > len(table.columns):
                problem = f"{file} may hold labels: head that column label and give the table"
            else:
                continue
        raise DataError(
            f"the folders make one class, but {problem}, or move it away if one class is meant"
        )


def _require_no_regions(files: list[Path]) -> None:
    if file := next(filter(_holds_regions, files), None):
        raise DataError(
            f"{file} belongs to a detection set, which labels regions, and a gate needs one class "
            "for each whole image. Crop the regions into class folders, or list the images in a "
            "table of just path and label. For a gate of one class, give a folder of images alone"
        )


def _holds_regions(file: Path) -> bool:
    if pattern := REGION_PATTERNS.get(file.suffix.lower()):
        # COCO's boxes follow its list of images, so they may be hundreds of megabytes in.
        with (
            suppress(OSError, ValueError),
            file.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return bool(re.search(pattern, content))
    return False


def _is_about_images(file: Path, stems: set[str]) -> bool:
    """Return whether a text file is named after an image or labels, or mostly lists images."""
    if NOTE_NAME.match(file.name):
        return False
    if file.stem in stems or LABELS_NAME.search(file.stem) or _holds_regions(file):
        return True
    try:
        lines = list(islice(filter(str.strip, read_lines(file)), LINES_SAMPLED))
    except DataError:
        return False
    rows = [re.split(r"""[\s,;:|"']+""", line.strip()) for line in lines]
    listed = sum(row[0] in stems or any(map(has_image_suffix, row)) for row in rows)
    return listed > max(1, len(rows) / 2)


def _labelled_table(file: Path) -> TableFile | None:
    if file.suffix.lower() in TABLE_SUFFIXES:
        with suppress(DataError):
            table = open_table(file)
            return table if table.has_labels else None
    return None


def _contradicts(table: TableFile, folder_labels: Mapping[Path, str]) -> bool:
    """Return whether a table groups the images differently, whatever it calls the groups."""
    pairs = Counter[tuple[str, str]]()
    with suppress(DataError):
        for row in table.rows():
            if row.label and (folder := folder_labels.get(table.locate(row))):
                pairs[folder, row.label] += 1
    # Each folder is paired with at most one label, the commonest pairs first.
    folders, labels, agreeing = set(), set(), 0
    for (folder, label), count in pairs.most_common():
        if folder not in folders and label not in labels:
            folders.add(folder)
            labels.add(label)
            agreeing += count
    return agreeing < LEAST_AGREEMENT * pairs.total()
