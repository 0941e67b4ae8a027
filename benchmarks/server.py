"""A server in a process of its own, on loopback (Linux)."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.drills.client import HOST, ask, get

START_SECONDS = 300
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
                self._command,
                env={**inherited, **self._variables},
                stdout=log,
                stderr=log,
                process_group=0,
            )
        started = time.monotonic()
        deadline = started + START_SECONDS
        try:
            while not await self._is_ready():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{self._command} did not start:\n{self.log.read_text()}")
                await asyncio.sleep(0.05)
        except BaseException:
            await self.stop()
            raise
        self.start_seconds = time.monotonic() - started

    def pause(self) -> None:
        """An idle server may still poll, which would slow whichever has its turn."""
        os.killpg(self.process.pid, signal.SIGSTOP)

    def resume(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGCONT)

    async def stop(self) -> None:
        self.resume()
        self.process.terminate()
        try:
            await asyncio.to_thread(self.process.wait, STOP_SECONDS)
        finally:
            # LitServe's workers outlive their parent.
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def megabytes(self) -> float:
        return resident_megabytes(self.process.pid)

    async def _is_ready(self) -> bool:
        return (await ask(self.port, get("/ready"))).status == 200


def resident_megabytes(parent: int) -> float:
    """Resident memory, counting once what a process and its descendants share."""
    own, libraries = 0, 0
    for pid in _family(parent):
        sizes = Path(f"/proc/{pid}/smaps_rollup").read_text()
        own += _kilobytes("Pss_Anon", sizes) + _kilobytes("Pss_Shmem", sizes)
        status = Path(f"/proc/{pid}/status").read_text()
        libraries = max(libraries, _kilobytes("RssFile", status))
    return (own + libraries) * 1024 / 1e6


def _family(pid: int) -> Iterator[int]:
    yield pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield from _family(int(child))


def _kilobytes(name: str, text: str) -> int:
    return sum(map(int, re.findall(rf"^{name}:\s+(\d+)", text, re.MULTILINE)))
