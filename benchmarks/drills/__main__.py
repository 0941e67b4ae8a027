"""Prints a table of what each drill saw, and exits with 1 if a target was missed (Linux)."""

import argparse
import random
import shutil
import signal
import sys
from pathlib import Path

import uvloop

from benchmarks import drills
from benchmarks.drills import drift, mixed, overload, rollout
from benchmarks.drills.plan import Plan
from oodgate.datasets.folders import image_files
from oodgate.gate.file import example_gate_path

DRILLS = {"overload": overload, "rollout": rollout, "mixed": mixed, "drift": drift}
MOST_IMAGES = 1000


def read_images(folder: Path) -> list[bytes]:
    if not folder.is_dir() or not (files := list(image_files(folder))):
        sys.exit(f"{folder} holds no images")
    chosen = random.Random(0).sample(files, min(MOST_IMAGES, len(files)))
    return [file.read_bytes() for file in chosen]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.drills", description=drills.__doc__)
    parser.add_argument("known", type=Path, help="fresh images of the gate's classes")
    parser.add_argument("unknown", type=Path, help="other images, a folder for each class")
    parser.add_argument("--gate", type=Path, default=example_gate_path())
    parser.add_argument("--only", nargs="+", choices=DRILLS, default=list(DRILLS))
    parser.add_argument("--seconds", type=float, default=60, help="of overload")
    parser.add_argument("--swaps", type=int, default=20, help="of the gate file")
    parser.add_argument("--requests", type=int, default=10_000, help="of mixed kinds")
    options = parser.parse_args()
    for program in ("nginx", "promtool"):
        if not shutil.which(program):
            sys.exit(f"{program} is not on PATH: install nginx and Prometheus")
    # So that the servers are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    plan = Plan(
        gate=options.gate,
        known=read_images(options.known),
        unknown=read_images(options.unknown),
        unknown_folder=options.unknown,
        seconds=options.seconds,
        swaps=options.swaps,
        requests=options.requests,
    )
    print("| Drill | Measure | Target | Result |\n|---|---|---|---|", flush=True)
    missed = False
    for name in options.only:
        for measure, target, result, met in uvloop.run(DRILLS[name].run(plan)):
            mark = "" if met else " **missed**"
            print(f"| {name} | {measure} | {target} | {result}{mark} |", flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
