"""What the speed benchmarks share: their backbones, gates and tables."""

import os
import random
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from oodgate.datasets.dataset import read_dataset
from oodgate.options import DEFAULT_BACKBONE

BACKBONES = [DEFAULT_BACKBONE, "resnet50.a1_in1k", "convnext_tiny.fb_in22k_ft_in1k"]
# A gate's speed does not depend on how many images it was fitted on.
FITTED_A_CLASS = 15


def run(module: str, *arguments: object) -> None:
    """Run a module, and show what it printed only if it fails."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")


def copy_some(data: Path, folder: Path, a_class: int) -> int:
    """Copy images into class folders, and count them. No cache has seen the copies' bytes."""
    samples, count = read_dataset(data).samples, 0
    for number, label in enumerate(sorted({sample.label for sample in samples})):
        (target := folder / f"class-{number}").mkdir(parents=True)
        for path in some([sample.path for sample in samples if sample.label == label], a_class):
            count += 1
            (target / f"{count}{path.suffix}").write_bytes(path.read_bytes() + os.urandom(8))
    return count


def quick_gate(data: Path, gate: Path, *options: str) -> Path:
    copy_some(data, folder := gate.with_suffix(""), FITTED_A_CLASS)
    run("oodgate", "fit", folder, "-o", gate, *options)
    return gate


def some(paths: Sequence[Path], most: int) -> list[Path]:
    return random.Random(0).sample(paths, min(most, len(paths)))


def print_table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
