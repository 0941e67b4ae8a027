"""Reading text that people write, and spelling class names alike wherever they come from."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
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
    """Remove the quotes that a spreadsheet or a file manager puts around a whole line."""
    line = line.strip()
    return line[1:-1].replace('""', '"').strip() if re.fullmatch('".*"', line) else line


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "...")


@lru_cache(maxsize=1 << 16)
def normalise_label(name: str) -> str:
    """Give names that look the same one spelling. macOS stores accents apart from their letters."""
    if any(unicodedata.category(character) == "Cs" for character in name):
        raise DataError(f"the name {name!a} is not UTF-8 text: rename it")
    return unicodedata.normalize("NFC", " ".join(INVISIBLE.sub("", name).split())) or name


def read_labels(path: Path) -> list[str]:
    """Read one class name from each line, in the file's order, and refuse a repeated name."""
    lines: dict[str, int] = {}
    for line, text in enumerate(read_lines(path), 1):
        if name := unquote(INVISIBLE.sub("", text)):
            label = normalise_label(name)
            if (first := lines.setdefault(label, line)) != line:
                raise DataError(
                    f"{path} repeats {excerpt(label)} on lines {first} and {line}: "
                    "give each class its own name"
                )
    if not lines:
        raise DataError(f"{path} lists no labels: write one a line, in the head's order")
    return list(lines)
