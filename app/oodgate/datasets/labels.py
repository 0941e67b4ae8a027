"""Class names, spelled alike whether they come from a folder, a table or a file of labels."""

import unicodedata
from functools import lru_cache
from pathlib import Path

from oodgate.datasets.text import INVISIBLE, excerpt, read_lines, unquote
from oodgate.errors import DataError


@lru_cache(maxsize=1 << 16)
def normalise_label(name: str) -> str:
    """Names that look the same are one label: macOS, for one, stores accents apart from letters."""
    if any(unicodedata.category(character) == "Cs" for character in name):
        raise DataError(f"the name {name!a} is not UTF-8 text: rename it")
    return unicodedata.normalize("NFC", " ".join(INVISIBLE.sub("", name).split())) or name


def read_labels(path: Path) -> list[str]:
    """A head's distinct class names in its own order, from a file with one a line."""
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
