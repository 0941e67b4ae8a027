"""Requests a second over loopback: oodgate against plain FastAPI + timm, in one run (Linux)."""

import argparse
import itertools
import os
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from oodgate.gate.file import example_gate_path, read_gate
from oodgate.offline.dataset import image_files

BOUNDARY = "oodgate-benchmark-boundary"
HEADERS = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
PART = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="x"\r\n\r\n'
START_SECONDS = 300


@contextmanager
def server(arguments: list[str], variables: dict[str, str]) -> Iterator[tuple[int, int, float]]:
    """Yield the port, the process id and the seconds that it took to be ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.perf_counter()
    command = [sys.executable, "-m", *arguments, "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            while not is_ready(port):
                if process.poll() is not None or time.perf_counter() - started > START_SECONDS:
                    sys.exit(f"{command} did not start")
                time.sleep(0.05)
            yield port, process.pid, time.perf_counter() - started
        finally:
            process.terminate()


def is_ready(port: int) -> bool:
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", port, timeout=START_SECONDS)
        connection.request("GET", "/ready")
        return connection.getresponse().status == 200
    return False


def load(port: int, bodies: list[bytes], connections: int, seconds: float) -> tuple[float, float]:
    """Requests a second, and the median latency in milliseconds."""
    next_body = itertools.cycle(bodies).__next__
    started = time.perf_counter()

    def client(_: int) -> list[float]:
        connection, latencies = HTTPConnection("127.0.0.1", port, timeout=60), []
        while (sent := time.perf_counter()) < started + seconds:
            connection.request("POST", "/classify", next_body(), HEADERS)
            response = connection.getresponse()
            answer = response.read()
            if response.status != 200:
                sys.exit(f"{response.status}: {answer!r}")
            latencies.append(time.perf_counter() - sent)
        return latencies

    with ThreadPoolExecutor(connections) as pool:
        latencies = list(itertools.chain(*pool.map(client, range(connections))))
    return len(latencies) / (time.perf_counter() - started), 1000 * statistics.median(latencies)


def request_bodies(folder: Path) -> list[bytes]:
    files = [file for file in image_files(folder) if file.suffix.lower() != ".heic"]
    files = random.Random(0).sample(files, min(300, len(files)))
    return [PART.encode() + f.read_bytes() + f"\r\n--{BOUNDARY}--\r\n".encode() for f in files]


def resident_megabytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="images to post, a table each")
    parser.add_argument("--gate", type=Path, default=example_gate_path())
    parser.add_argument("--connections", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    backbone = {"BACKBONE": read_gate(options.gate).info.backbone.name}
    plain = ["uvicorn", "plain_server:app", "--app-dir", str(Path(__file__).parent)]
    plain += ["--log-level", "warning"]
    stacks = {
        "oodgate": (["oodgate", "serve", str(options.gate)], {}),
        "plain": (plain, backbone),
        "plain, 1 torch thread": (plain, backbone | {"OMP_NUM_THREADS": "1"}),
    }
    with ExitStack() as running:
        servers = {name: running.enter_context(server(*how)) for name, how in stacks.items()}
        for folder in options.folders:
            bodies = request_bodies(folder)
            runs: dict[str, list[tuple[float, float]]] = {name: [] for name in servers}
            # In turn, so that a noisy neighbour slows all alike. The first round only warms up.
            for seconds in [2] + [options.seconds] * options.rounds:
                for name, (port, _, _) in servers.items():
                    runs[name].append(load(port, bodies, options.connections, seconds))
            medians = {
                name: [statistics.median(column) for column in zip(*results[1:], strict=True)]
                for name, results in runs.items()
            }
            print(f"\n{folder}: {len(bodies)} images, {options.connections} connections")
            for name, (rate, latency) in medians.items():
                _, pid, ready = servers[name]
                print(
                    f"{name:22} {rate:6.1f}/s  p50 {latency:5.0f} ms  "
                    f"{resident_megabytes(pid):5.0f} MB  ready in {ready:4.1f} s  "
                    f"oodgate is {medians['oodgate'][0] / rate:.2f} times this"
                )


if __name__ == "__main__":
    main()
