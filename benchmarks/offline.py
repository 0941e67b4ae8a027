"""Images a second of the bare model, `fit`, `classify` and a timm DataLoader loop.

Each reads a small folder and a large one. Its rate is the extra images over the extra time, so
that what it takes to start is shown apart. Also times the commands that run no backbone.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.common import FITTED_A_CLASS, copy_some, print_table, quick_gate, run
from oodgate import Gate
from oodgate.datasets.folders import image_files
from oodgate.images.decode import Pixels, decode
from oodgate.options import DEFAULT_BACKBONE
from oodgate.runtime.interface import Runtime


def seconds_to_run(module: str, *arguments: object) -> float:
    started = time.perf_counter()
    run(module, *arguments)
    return time.perf_counter() - started


def bare_rate(runtime: Runtime, image: Pixels, seconds: float) -> float:
    """With every lane fed full batches of decoded pixels."""
    batch = np.stack([image] * runtime.max_batch)
    started = time.perf_counter()

    def lane(_: int) -> int:
        count = 0
        while time.perf_counter() < started + seconds:
            count += len(runtime.run(batch).features)
        return count

    with ThreadPoolExecutor(runtime.lanes) as pool:
        return sum(pool.map(lane, range(runtime.lanes))) / (time.perf_counter() - started)


def measure(options: argparse.Namespace, folder: Path) -> None:
    fitting = ["--backbone", options.backbone, "--device", "cpu", *["--fast"] * options.fast]
    gate = quick_gate(options.data, folder / "gate.safetensors", *fitting)
    loaded = Gate.load(gate, device="cpu")
    image = decode(min(image_files(gate.with_suffix(""))), loaded.info.preprocessing)
    rates: dict[str, list[float]] = {"bare model": []}
    starts: dict[str, list[float]] = {}
    for turn in range(options.rounds):
        rates["bare model"].append(bare_rate(loaded.pipeline.runtime, image, options.seconds))
        counts, times = [], {}
        for a_class in (FITTED_A_CLASS, FITTED_A_CLASS + options.extra):
            counts.append(copy_some(options.data, images := folder / f"{turn}-{a_class}", a_class))
            commands = {
                "fit": ["oodgate", "fit", images, "-o", folder / "other.safetensors", *fitting],
                "classify": ["oodgate", "classify", gate, images, "--device", "cpu"],
                "timm loop": ["benchmarks.peers.loader", options.backbone, images, options.workers],
            }
            for name, command in commands.items():
                times.setdefault(name, []).append(seconds_to_run(*command))
        for name, (small, large) in times.items():
            rate = (counts[1] - counts[0]) / (large - small)
            rates.setdefault(name, []).append(rate)
            starts.setdefault(name, []).append(small - counts[0] / rate)
    medians = {name: median(each) for name, each in rates.items()}
    print_table(
        f"{options.backbone}: {counts[0]} and {counts[1]} images",
        ["", "Images/s", "Of the bare model's", "Over the timm loop's", "Other seconds"],
        [
            (
                name,
                f"{rate:.1f}",
                f"{rate / medians['bare model']:.0%}",
                f"{rate / medians['timm loop']:.2f}",
                f"{median(starts[name]):.1f}" if name in starts else "",
            )
            for name, rate in medians.items()
        ],
    )
    rows = [
        (words[0], f"{median(seconds_to_run('oodgate', *words) for _ in range(5)):.2f}")
        for words in (["--help"], ["inspect", gate])
    ]
    print_table("Commands that run no backbone", ["", "Seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help=f"class folders, with more than {FITTED_A_CLASS} images each")
    add("--backbone", default=DEFAULT_BACKBONE)
    add("--fast", action="store_true", help="fit with --fast")
    add("--extra", type=int, default=60, help="images a class that the large folder has more")
    add("--workers", type=int, default=1, help="of the DataLoader")
    add("--seconds", type=float, default=5, help="of the bare model's turn")
    add("--rounds", type=int, default=1)
    with tempfile.TemporaryDirectory() as folder:
        measure(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
