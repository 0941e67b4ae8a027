"""Text for a terminal, in which file and class names stay text."""

import unicodedata
from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def columns(rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def listing(items: Sequence[str], most: int = 10) -> str:
    """Join the first items with commas, and count the rest."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
