"""Classifying files and folders into rows."""

import csv
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO

from oodgate.errors import DataError, OodgateError
from oodgate.gate.gate import Gate
from oodgate.offline.dataset import image_files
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
FORMULA_STARTS = ("=", "+", "-", "@")


def find_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        found = list(image_files(path)) if path.is_dir() else [path]
        if not found:
            raise DataError(f"{path} holds no images: check the path")
        files += found
    return files


def write_rows(
    gate: Gate, files: Sequence[Path], out: TextIO, row_format: RowFormat, tpr: float | None
) -> int:
    """Write a row for each file, and return how many failed."""
    results = gate.classify_many(files, tpr=tpr)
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
    return ("'" if cell.lstrip().startswith(FORMULA_STARTS) else "") + printable(cell)
