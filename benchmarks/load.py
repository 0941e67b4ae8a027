"""Closed-loop load over loopback: each connection posts again as soon as it has its answer."""

import io
import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.drills.client import Client, for_each, post

BOUNDARY = "oodgate-benchmark-boundary"
PART = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="x"\r\n\r\n'
FORM = f"multipart/form-data; boundary={BOUNDARY}"
BUSY = 503


class Run(NamedTuple):
    rate: float  # Of the requests that got a verdict.
    latencies: list[float]
    refused: int


def form(*files: bytes) -> bytes:
    parts = b"".join(PART.encode() + file + b"\r\n" for file in files)
    return parts + f"--{BOUNDARY}--\r\n".encode()


def upload(image: bytes) -> bytes:
    return post(form(image), content_type=FORM)


def as_png(path: Path) -> bytes:
    with Image.open(path) as image:
        image.convert("RGB").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


async def load(port: int, requests: Sequence[bytes], connections: int, seconds: float) -> Run:
    """Sends for `seconds`, at least once on each connection, and waits for every answer."""
    latencies, refused = [], []
    started = time.perf_counter()

    def due() -> Iterator[bytes]:
        for count, request in enumerate(itertools.cycle(requests)):
            if count >= connections and time.perf_counter() > started + seconds:
                return
            yield request

    async def send(request: bytes) -> None:
        sent = time.perf_counter()
        answer = await client.send(request)
        if answer.status not in (200, BUSY):
            raise RuntimeError(f"the server answered {answer.status}: {answer.body!r}")
        (refused if answer.status == BUSY else latencies).append(time.perf_counter() - sent)

    with Client(port) as client:
        await for_each(due(), send, connections)
    return Run(len(latencies) / (time.perf_counter() - started), latencies, len(refused))


def summary(runs: Sequence[Run]) -> tuple[float, float, float]:
    """The median rate, and the 50th and 99th percentile of all latencies in milliseconds."""
    p50, p99 = np.percentile([each for run in runs for each in run.latencies], [50, 99])
    return float(np.median([run.rate for run in runs])), 1000 * p50, 1000 * p99
