"""Text for a terminal, in which file and class names stay text."""

import unicodedata
from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def table(rows: Sequence[tuple[str, str]]) -> str:
    width = max(len(heading) for heading, _ in rows)
    return "\n".join(f"{heading:{width}}  {printable(text)}" for heading, text in rows)
