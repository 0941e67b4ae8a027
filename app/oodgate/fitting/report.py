"""What a person should know about a gate that was just made. None of it goes into the file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oodgate.datasets.dataset import Dataset, Sample
from oodgate.fitting.scored_images import Evidence
from oodgate.gate.describe import describe
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import GateInfo
from oodgate.terminal import columns, listing
from oodgate_detectors.stats.arrays import Floats

THIN_IMAGES = 20
WEAK_ACCURACY = 0.8
WEAK_TPR_SHORTFALL = 0.1
FEWEST_TO_JUDGE = 5
FILES_SHOWN = 10


class ScoredFile(NamedTuple):
    path: Path
    label: str
    score: float


@dataclass(frozen=True, eq=False)
class Report:
    """The gate, ready to classify, and what was found on the way. `str()` is the summary.

    `strangest` ranks the images, or a sample of very many, least familiar first.
    `skipped` maps reasons to files.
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


def rank_files(samples: Iterable[Sample], scores: Floats) -> list[ScoredFile]:
    pairs = zip(samples, scores.tolist(), strict=True)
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


def class_findings(gate: Gate, evidence: Evidence) -> list[tuple[str, str]]:
    """Classes with few images, often mislabelled or rejected, or absent from the calibration."""
    info, passed = gate.info, evidence.accepted(gate.thresholds)
    thin, weak, absent, unjudged = [], [], [], 0
    for index, label in enumerate(info.labels):
        if (count := info.fit.images_per_class[index]) < THIN_IMAGES:
            thin.append(f"{label} ({count})")
        members = evidence.classes == index
        if not members.any():
            absent.append(label)
        if members.sum() < FEWEST_TO_JUDGE:
            unjudged += 1
            continue
        right = np.mean(evidence.predicted[members] == index)
        accepted = np.mean(passed[members])
        if right < WEAK_ACCURACY or accepted < info.calibration.tpr - WEAK_TPR_SHORTFALL:
            weak.append(
                (min(right, accepted), f"{label} ({right:.0%} right, {accepted:.0%} accepted)")
            )
    caveat = f"; {unjudged} with too few held-out images to judge" if unjudged else ""
    findings = [
        ("Thin classes", f"under {THIN_IMAGES} images: {listing(thin)}" if thin else "none"),
        ("Weak classes", (listing([text for _, text in sorted(weak)], 5) or "none") + caveat),
    ]
    if absent:
        findings.append(
            ("Uncalibrated", f"no images of {listing(absent)}, so their TPR is unknown")
        )
    if info.fit.repeated_shots and evidence.source == "folds":
        advice = "many shots look repeated, so the TPR is less sure: add --val from another day"
        findings.append(("Repeats", advice))
    return findings


def fit_findings(info: GateInfo, dataset: Dataset) -> list[tuple[str, str]]:
    """Signs that the fit is not the one that was meant."""
    findings = []
    if len(info.labels) == 1 and len({sample.path.parent for sample in dataset.samples}) > 1:
        advice = f"if the subfolders of {info.labels[0]} are the classes, fit that folder instead"
        findings.append(("One class", advice))
    scarce = len(dataset.samples) - len(info.labels) < 2 * info.features
    if scarce and info.detector.shrinkage == 0 and info.calibration.source == "folds":
        advice = "with so few images and no shrinkage, the TPR may be far off: add --val"
        findings.append(("Unreliable", advice))
    return findings
