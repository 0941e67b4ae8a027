"""The shipped nginx configuration in front of two replicas, all on loopback."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.drills.client import BROKEN, HOST, ask, get
from benchmarks.throughput import START_SECONDS, resident_megabytes

DEPLOY = Path(__file__).parents[2] / "deploy"
STOP_SECONDS = 90


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(
        self, command: Sequence[str], port: int, log: Path, variables: Mapping[str, str] = {}
    ) -> None:
        self.port = port
        self.log = log
        self._command = command
        self._variables = variables

    async def __aenter__(self) -> "Server":
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def start(self) -> None:
        """Returns once the server is ready."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("OODGATE_") or name == "OODGATE_CACHE_DIR"
        }
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env={**inherited, **self._variables}, stdout=log, stderr=log
            )
        deadline = time.monotonic() + START_SECONDS
        try:
            while not await self._is_ready():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{self._command} did not start:\n{self.log.read_text()}")
                await asyncio.sleep(0.1)
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        self.process.terminate()
        try:
            await asyncio.to_thread(self.process.wait, STOP_SECONDS)
        finally:
            self.process.kill()

    def megabytes(self) -> float:
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(resident_megabytes(int(each)) for each in (pid, *children))

    async def _is_ready(self) -> bool:
        return (await ask(self.port, get("/ready"))).status == 200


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
