"""Classifying files, folders and tables into rows."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from oodgate.backbone.spec import Backbone
from oodgate.datasets.folders import image_files, starts_as_image
from oodgate.datasets.hashing import fingerprints
from oodgate.datasets.tables import TABLE_SUFFIXES, open_table
from oodgate.datasets.text import NotATableError
from oodgate.errors import DataError, ImageError, OodgateError
from oodgate.features.cluster import Cluster
from oodgate.features.forward import Hashed, OutputsOrError
from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.options import RowFormat
from oodgate.terminal import printable

CSV_COLUMNS = (
    "path",
    "label",
    "score",
    "decision",
    "threshold",
    "detector",
    "p_value",
    "confidence",
    "openmax",
    "gate",
    "error",
)
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
# The escapes are the same four signs in full width.
FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def find_files(paths: Sequence[Path], root: Path | None = None) -> list[Path]:
    """Return each file given, the images in each folder, and the files that each table lists."""
    files = []
    for path in paths:
        try:
            found = _files_at(path, root)
        except NotATableError:
            if len(paths) == 1:
                raise
            # A note that `*` swept in fails in its own row, like any file that is no image.
            found = [path]
        if not found:
            raise DataError(f"{path} holds no images: check the path")
        files += found
    return files


def _files_at(path: Path, root: Path | None) -> list[Path]:
    if os.path.isdir(path):  # noqa: PTH112  Path.is_dir can raise.
        return list(image_files(path))
    if path.suffix.lower() in TABLE_SUFFIXES and not starts_as_image(path):
        table = open_table(path, root)
        return [table.locate(row) for row in table.rows()]
    return [path]


def classify_on_cluster(
    address: str, gate: Gate, backbone: Backbone, files: Sequence[Path], tpr: float | None
) -> Iterator[Verdict | OodgateError]:
    """Do what `gate.classify_many` does, with the backbone on a Ray cluster."""
    cluster = Cluster(address, gate.pipeline, backbone)
    thresholds = gate.thresholds.at(tpr)

    def verdict(outcome: OutputsOrError) -> Verdict | OodgateError:
        if isinstance(outcome, OodgateError):
            return outcome
        try:
            return gate.verdict(outcome.outputs, thresholds)
        except OodgateError as error:
            return error

    # Hashed, because a node may hold another file under the same path.
    hashed = [
        file if isinstance(known, ImageError) else Hashed(file, known.content_hash)
        for file, known in zip(files, fingerprints(files), strict=True)
    ]
    return map(verdict, cluster.forward(hashed, logits=gate.info.head.kind == "backbone"))


def write_rows(
    files: Sequence[Path],
    results: Iterable[Verdict | OodgateError],
    out: TextIO,
    row_format: RowFormat,
) -> int:
    """Write a row for each file, and return how many failed."""
    write = (
        _csv_writer(out) if row_format == "csv" else lambda row: print(json.dumps(row), file=out)
    )
    failures = 0
    for path, result in zip(files, results, strict=True):
        if isinstance(result, OodgateError):
            failures += 1
            write({"path": str(path), "error": str(result)})
        else:
            write({"path": str(path), **result.model_dump()})
    return failures


def _csv_writer(out: TextIO) -> Callable[[dict[str, Any]], None]:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(CSV_COLUMNS)

    def write(row: dict[str, Any]) -> None:
        cells = row | row.get("scores", {})
        writer.writerow(_inert(cells.get(column)) for column in CSV_COLUMNS)

    return write


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    if not isinstance(cell, str):
        return cell
    return printable(FORMULA_START.sub(r"\1'", cell))
