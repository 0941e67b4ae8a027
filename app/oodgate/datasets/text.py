"""Reading the text files that people write: tables, lists and labels."""

import re
from collections.abc import Iterator
from pathlib import Path

from oodgate.errors import DataError

LONGEST_LINE = 100_000
# Pasting brings these along: a zero-width space, marks of direction, a byte-order mark.
INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\ufeff]")


class NotATableError(DataError):
    """The file is no table or list at all, as opposed to one with a bad row."""


def read_lines(file: Path) -> Iterator[str]:
    try:
        with file.open(encoding="utf-8-sig") as lines:
            while text := lines.readline(LONGEST_LINE + 1):
                if "\0" in text:
                    raise NotATableError(f"{file} holds NUL bytes: save it as UTF-8 text or CSV")
                if len(text) > LONGEST_LINE:
                    raise NotATableError(
                        f"{file} has a line of over {LONGEST_LINE} characters: put one entry a line"
                    )
                yield text
    except UnicodeDecodeError as error:
        raise NotATableError(
            f'{file} is not UTF-8 text: save it as that, or from a spreadsheet as "CSV UTF-8"'
        ) from error
    except OSError as error:
        raise NotATableError(f"cannot read {file} ({error.strerror}): check the path") from error


def unquote(line: str) -> str:
    """A line that is one value, less the quotes that a spreadsheet or a file manager put on."""
    line = line.strip()
    return line[1:-1].replace('""', '"').strip() if re.fullmatch('".*"', line) else line


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "...")
