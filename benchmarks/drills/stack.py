"""The shipped nginx configuration in front of two replicas, all on loopback."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.drills.client import BROKEN, HOST, ask, get
from benchmarks.server import Server, free_port

DEPLOY = Path(__file__).parents[2] / "deploy"

Scrape = dict[str, float]


class Gateway(Server):
    """`deploy/nginx.conf` with nothing changed but addresses, and its folder in /dev/shm."""

    def __init__(self, replica_ports: Sequence[int], folder: Path) -> None:
        port = free_port()
        text = (DEPLOY / "nginx.conf").read_text()
        servers = " ".join(rf"server {HOST}:{each}\1" for each in replica_ports)
        for old, new in {
            "server oodgate:8000 resolve(.*)": servers,
            "listen 8080": f"listen {HOST}:{port}",
            " /dev/shm/": f" {folder}/",
        }.items():
            text, count = re.subn(old, new, text)
            if not count:
                raise RuntimeError(f"nginx.conf no longer has {old!r}")
        (config := folder / "nginx.conf").write_text(text)
        command = ["nginx", "-e", "stderr", "-c", str(config), "-g", "daemon off;"]
        super().__init__(command, port, folder / "nginx.log")

    async def _is_ready(self) -> bool:
        return (await ask(self.port, get("/metrics"))).status != BROKEN


class Stack(NamedTuple):
    gateway: Gateway
    replicas: list[Server]
    gate: Path

    def megabytes(self) -> float:
        return sum(server.megabytes() for server in (self.gateway, *self.replicas))


async def scrape(stack: Stack) -> Scrape:
    series = {}
    for replica in stack.replicas:
        text = (await ask(replica.port, get("/metrics"))).body.decode()
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                labels = sample.labels | {"job": "oodgate", "instance": str(replica.port)}
                pairs = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in labels.items())
                series[f"{sample.name}{{{', '.join(pairs)}}}"] = sample.value
    return series


@contextmanager
def memory_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="oodgate-", dir="/dev/shm") as name:
        # Started by root, nginx works as another user.
        Path(name).chmod(0o711)
        yield Path(name)


@asynccontextmanager
async def running(gate: Path, **variables: str) -> AsyncIterator[Stack]:
    """The replicas serve a copy of `gate`, which a drill may replace."""
    async with AsyncExitStack() as stack:
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        served = Path(shutil.copy(gate, logs / "gate.safetensors"))
        replicas = []
        for _ in range(2):
            port = free_port()
            command = [sys.executable, "-m", "oodgate", "serve", str(served), "--port", str(port)]
            replica = Server(command, port, logs / f"{port}.log", variables)
            replicas.append(await stack.enter_async_context(replica))
        ports = [replica.port for replica in replicas]
        gateway = Gateway(ports, stack.enter_context(memory_folder()))
        await stack.enter_async_context(gateway)
        yield Stack(gateway, replicas, served)
