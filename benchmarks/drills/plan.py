"""What a drill is given, and what it gives back."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple


class Plan(NamedTuple):
    gate: Path
    known: list[bytes]
    unknown: list[bytes]
    unknown_folder: Path
    seconds: float
    swaps: int
    requests: int


class Finding(NamedTuple):
    measure: str
    target: str
    result: str
    met: bool


def tally(counts: Counter[Any]) -> str:
    return ", ".join(f"{name}: {counts[name]:,}" for name in sorted(counts, key=str)) or "none"
