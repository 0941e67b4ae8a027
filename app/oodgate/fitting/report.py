"""What a person should know about a gate that was just made. None of it goes into the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oodgate.datasets.dataset import Dataset
from oodgate.fitting.safety import conclusion
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.describe import describe
from oodgate.gate.gate import Gate
from oodgate.terminal import columns, listing
from oodgate_detectors.stats.arrays import Floats

FILES_SHOWN = 10
SURELY_MISLABELLED = 0.9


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
        mislabelled: Files that very likely bear a wrong label, with the surest first. Each has
            the `label` that it seems to need, and that label's probability as its `score`.
        faults: Why the gate should not be served. It is empty for a gate that passes its checks.
    """

    gate: Gate
    strangest: list[ScoredFile]
    skipped: dict[str, list[Path]]
    findings: list[tuple[str, str]] = field(repr=False)
    faults: list[str]
    mislabelled: list[ScoredFile] = field(default_factory=list)

    def __str__(self) -> str:
        rows = describe(self.gate.info) + self.findings + skipped_rows(self.skipped)
        rows.append(("Strangest", "look at these: a few wrong files open the gate to others"))
        rows += [("", f"{file.score:9.5g}  {file.path}") for file in self.strangest[:FILES_SHOWN]]
        if self.mislabelled:
            rows.append(("Mislabelled", f"{len(self.mislabelled)} files look like another class"))
            rows += [("", f"{f.path} looks like {f.label}") for f in self.mislabelled[:FILES_SHOWN]]
        return columns([*rows, ("Conclusion", conclusion(self.gate.info, self.faults))])


def rank_files(scored: ScoredImages) -> list[ScoredFile]:
    pairs = zip(scored.dataset.samples, scored.scores.tolist(), strict=True)
    files = (ScoredFile(sample.path, sample.label, score) for sample, score in pairs)
    return sorted(files, key=lambda file: file.score)


def likely_mislabelled(
    scored: ScoredImages, confidences: Floats, labels: list[str]
) -> list[ScoredFile]:
    """Return the images to which a fit without them gives another label with high confidence."""
    rows = np.flatnonzero(~scored.right(labels) & (confidences >= SURELY_MISLABELLED))
    files = (
        ScoredFile(
            scored.dataset.samples[row].path, labels[scored.predicted[row]], float(confidences[row])
        )
        for row in rows
    )
    return sorted(files, key=lambda file: -file.score)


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
