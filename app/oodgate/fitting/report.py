"""What a person should know about a gate that was just made. None of it goes into the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from oodgate.datasets.dataset import Dataset
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.describe import describe
from oodgate.gate.gate import Gate
from oodgate.terminal import columns, listing

FILES_SHOWN = 10


class ScoredFile(NamedTuple):
    path: Path
    label: str
    score: float


@dataclass(frozen=True, eq=False)
class Report:
    """A new gate and what was found while making it. It prints as a summary.

    Attributes:
        gate: The gate, ready to classify.
        strangest: The images, or a sample of very many, with the least familiar first.
        skipped: The files that were left out, under the reason for it.
    """

    gate: Gate
    strangest: list[ScoredFile]
    skipped: dict[str, list[Path]]
    findings: list[tuple[str, str]] = field(repr=False)

    def __str__(self) -> str:
        rows = describe(self.gate.info) + self.findings + skipped_rows(self.skipped)
        rows.append(("Strangest", "look at these: a few wrong files open the gate to others"))
        rows += [("", f"{file.score:9.5g}  {file.path}") for file in self.strangest[:FILES_SHOWN]]
        return columns(rows)


def rank_files(scored: ScoredImages) -> list[ScoredFile]:
    pairs = zip(scored.dataset.samples, scored.scores.tolist(), strict=True)
    files = (ScoredFile(sample.path, sample.label, score) for sample, score in pairs)
    return sorted(files, key=lambda file: file.score)


def skipped_files(datasets: Sequence[Dataset]) -> dict[str, list[Path]]:
    skipped: dict[str, list[Path]] = {}
    for dataset in datasets:
        for reason, paths in dataset.skipped.items():
            skipped.setdefault(reason, []).extend(paths)
    return skipped


def skipped_rows(skipped: Mapping[str, Sequence[Path | str]]) -> list[tuple[str, str]]:
    return [
        ("Skipped", f"{len(paths)} ({reason}): {listing(list(map(str, paths)), FILES_SHOWN)}")
        for reason, paths in skipped.items()
    ]
