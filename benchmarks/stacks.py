"""How to start oodgate and each peer, and the settings worth trying for each."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import quick_gate, run
from benchmarks.server import Server, free_port
from oodgate.runtime.cores import thread_count

OURS = ["oodgate", "oodgate-fast"]
PEERS = ["fastapi-timm", "litserve-timm", "litserve-timm-half", "litserve-openvino"]
# Each worker holds a context and a copy of the model on the GPU.
MOST_GPU_WORKERS = 8


class Tuning(NamedTuple):
    workers: int
    threads: int
    batch: int

    def __str__(self) -> str:
        return f"workers {self.workers}, threads {self.threads}, batch {self.batch}"


def tunings(stack: str, device: str) -> list[Tuning | None]:
    """The usual winner comes first. None is oodgate with no options."""
    cores = thread_count()
    if device == "cuda":
        most = min(cores, MOST_GPU_WORKERS)
        workers, batches = [most, max(1, most // 2), 1], [16, 4, 32]
    elif stack in OURS:
        return [None]
    else:
        workers, batches = [cores, cores + 1, 1], [4, 1, 8]
    if stack == "litserve-timm-half" and device == "cpu":
        batches = [8, 4, 1]
    # OpenVINO gains nothing from batches on a CPU, and oodgate forms its own.
    batches = batches if stack.startswith("litserve-timm") else [1]
    found = [Tuning(n, max(1, cores // n), batch) for n, batch in product(workers, batches)]
    if stack == "fastapi-timm":
        # Its requests already run side by side, on a pool of threads.
        found = [Tuning(cores + 1, 1, 1), Tuning(1, 1, 1), *found]
    return list(dict.fromkeys(found))


@dataclass
class Launcher:
    """Starts the stacks on one backbone. Gates and conversions are made once, in `folder`."""

    backbone: str
    data: Path
    device: str
    folder: Path
    given_gates: Sequence[Path] | None = None

    def server(self, stack: str, tuning: Tuning | None) -> Server:
        port, variables = free_port(), {"BACKBONE": self.backbone, "DEVICE": self.device}
        if stack in OURS:
            gate = self._gate if stack == "oodgate" else self._fast_gate
            command = ["oodgate", "serve", str(gate), "--device", self.device]
        elif stack == "fastapi-timm":
            command = ["uvicorn", "benchmarks.peers.plain:app", "--log-level", "warning"]
        else:
            model = str(self._graph) if stack == "litserve-openvino" else self.backbone
            command = ["benchmarks.peers.lit", model, "--device", self.device]
            command += ["--threads", str(tuning.threads), "--batch", str(tuning.batch)]
            command += ["--half"] * stack.endswith("half")
        if tuning:
            command += ["--workers", str(tuning.workers)]
        if stack in PEERS:
            libraries = ("OMP", "MKL", "OPENBLAS")
            variables |= {f"{name}_NUM_THREADS": str(tuning.threads) for name in libraries}
        command = [sys.executable, "-m", *command, "--port", str(port)]
        return Server(command, port, self.folder / f"{port}.log", variables)

    @cached_property
    def _gate(self) -> Path:
        return self.given_gates[0] if self.given_gates else self._fit("plain")

    @cached_property
    def _fast_gate(self) -> Path:
        return self.given_gates[1] if self.given_gates else self._fit("fast", "--fast")

    def _fit(self, name: str, *options: str) -> Path:
        # Forced, since these few images would leave the backbone frozen.
        options += ("--tune", "--backbone", self.backbone, "--device", self.device)
        return quick_gate(self.data, self.folder / f"{name}.safetensors", *options)

    @cached_property
    def _graph(self) -> Path:
        run("benchmarks.peers.models", self.backbone, graph := self.folder / "peer.xml")
        return graph
