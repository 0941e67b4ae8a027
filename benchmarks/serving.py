"""Throughput, latency, memory and start-up of oodgate and its peers, in turn (Linux).

The first backbone, input and number of connections are the base case. Each of the others is
measured with the rest as in the base case, or with --grid in every combination.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack
from itertools import product
from pathlib import Path

import uvloop

from benchmarks.common import BACKBONES, print_table, some
from benchmarks.load import Run, as_png, load, summary, upload
from benchmarks.server import Server
from benchmarks.stacks import OURS, PEERS, Launcher, Tuning, tunings
from oodgate.datasets.folders import image_files

INPUTS = ["photos", "phone", "tiles", "png", "heic"]
MOST_IMAGES = 200
WARM_UP_SECONDS = 1


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("photos", type=Path, help="class folders of photos of about 500 px, also posted as PNG")
    add("--phone", type=Path, help="a folder of 12 MP photos, JPEG and HEIC")
    add("--tiles", type=Path, help="a folder of 64 px images")
    add("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    add("--connections", nargs="+", type=int, default=[8, 1, 64])
    add("--backbones", nargs="+", default=BACKBONES)
    add("--stacks", nargs="+", choices=OURS + PEERS, default=OURS + PEERS)
    add("--gates", nargs=2, type=Path, help="a default and a fast gate to serve, not fit")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--seconds", type=float, default=3, help="of one stack's turn")
    add("--rounds", type=int, default=3, help="of turns, for each table")
    add("--grid", action="store_true", help="measure every combination")
    add("--search", action="store_true", help="first find each stack's best settings")
    return parser.parse_args(arguments)


def requests_for(kind: str, options: argparse.Namespace) -> list[bytes]:
    folder = getattr(options, {"png": "photos", "heic": "phone"}.get(kind, kind))
    files = image_files(folder) if folder else []
    files = [file for file in files if (file.suffix.lower() == ".heic") == (kind == "heic")]
    if not files:
        print(f"No images for the input {kind!r}: leaving it out", file=sys.stderr)
    read = as_png if kind == "png" else Path.read_bytes
    return [upload(read(file)) for file in some(files, MOST_IMAGES)]


async def best_tuning(
    launcher: Launcher, stack: str, requests: list[bytes], options: argparse.Namespace
) -> Tuning | None:
    candidates = tunings(stack, options.device)
    if not options.search or len(candidates) == 1:
        return candidates[0]
    rates = {}
    for tuning in candidates:
        async with launcher.server(stack, tuning) as server:
            for seconds in (WARM_UP_SECONDS, options.seconds):
                run = await load(server.port, requests, options.connections[0], seconds)
        rates[tuning] = run.rate
    rows = [(tuning, f"{rate:.1f}") for tuning, rate in rates.items()]
    print_table(f"{launcher.backbone}: settings of {stack}", ["Settings", "Requests/s"], rows)
    return max(rates, key=rates.__getitem__)


def print_comparison(title: str, runs: dict[str, list[Run]], servers: dict[str, Server]) -> None:
    figures = {stack: summary(each) for stack, each in runs.items()}
    ours = [stack for stack in runs if stack in OURS]
    head = ["Stack", "Requests/s", "p50 ms", "p99 ms", "MB"]
    head += [f"{stack} over this: rate, p50, p99" for stack in ours]
    rows = []
    for stack, (rate, p50, p99) in figures.items():
        refused = sum(run.refused for run in runs[stack])
        row = [stack, f"{rate:.1f}" + f" ({refused} refused)" * bool(refused)]
        row += [f"{value:.0f}" for value in (p50, p99, servers[stack].megabytes())]
        for own in ours:
            pairs = zip(figures[own], figures[stack], strict=True)
            row.append(", ".join(f"{mine / theirs:.2f}" for mine, theirs in pairs))
        rows.append(row)
    print_table(title, head, rows)


async def measure(
    launcher: Launcher,
    cases: list[tuple[str, int]],
    inputs: dict[str, list[bytes]],
    options: argparse.Namespace,
) -> None:
    base = next(iter(inputs.values()))
    chosen = {stack: await best_tuning(launcher, stack, base, options) for stack in options.stacks}
    async with AsyncExitStack() as running:
        servers, rows = {}, []
        for stack, tuning in chosen.items():
            server = await running.enter_async_context(launcher.server(stack, tuning))
            await load(server.port, base, options.connections[0], WARM_UP_SECONDS)
            server.pause()
            servers[stack] = server
            rows.append((stack, tuning or "defaults", f"{server.start_seconds:.1f}"))
        print_table(f"{launcher.backbone}: start-up", ["Stack", "Settings", "Seconds"], rows)
        for kind, connections in cases:
            runs: dict[str, list[Run]] = {stack: [] for stack in servers}
            # In short turns, so that a noisy neighbour slows all alike.
            for _, stack in product(range(options.rounds), servers):
                (server := servers[stack]).resume()
                requests = inputs[kind]
                runs[stack].append(await load(server.port, requests, connections, options.seconds))
                server.pause()
            title = f"{launcher.backbone}: {kind}, connections: {connections}"
            print_comparison(title, runs, servers)


def compare(options: argparse.Namespace) -> None:
    inputs = {kind: found for kind in options.inputs if (found := requests_for(kind, options))}
    if not inputs:
        sys.exit("There are no images to post: check the folders")
    for number, backbone in enumerate(options.backbones):
        cases = [
            (kind, connections)
            for (i, kind), (j, connections) in product(
                enumerate(inputs), enumerate(options.connections)
            )
            if options.grid or (number, i, j).count(0) >= 2
        ]
        with tempfile.TemporaryDirectory() as folder:
            launcher = Launcher(
                backbone, options.photos, options.device, Path(folder), options.gates
            )
            uvloop.run(measure(launcher, cases, inputs, options))


if __name__ == "__main__":
    compare(parse())
