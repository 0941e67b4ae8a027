"""Median times of every image format, detector and route, on a small and a large input (Linux)."""

import argparse
import base64
import io
import json
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx2
import numpy as np
import pillow_heif
import uvloop
from PIL import Image

from benchmarks.common import print_table
from benchmarks.drills.client import HOST
from benchmarks.server import Server, free_port
from oodgate.gate.file import example_gate_path, read_gate
from oodgate.images.decode import decode
from oodgate_detectors import DETECTORS, Rows, Training

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"]
# The quickest encoding, which hardly changes the time to decode.
QUICK = {"compress_level": 1, "speed": 10, "method": 0, "enc_params": {"preset": "ultrafast"}}
SHAPES = [(10, 384, 1000), (200, 768, 10_000)]
BATCH = 16


def milliseconds(work: Callable[[], object], repeat: int = 3) -> str:
    return f"{1000 * statistics.median(timeit.repeat(work, number=1, repeat=repeat)):.2f}"


def saved(photo: Image.Image, file_format: str) -> bytes:
    photo.save(file := io.BytesIO(), file_format, **QUICK)
    return file.getvalue()


def formats(photos: list[Image.Image]) -> None:
    read = partial(decode, preprocessing=read_gate(example_gate_path()).info.preprocessing)
    rows = [[f, *(milliseconds(partial(read, saved(p, f))) for p in photos)] for f in FORMATS]
    print_table("Decoding, ms", ["", *(f"{p.width} x {p.height}" for p in photos)], rows)


def detectors() -> None:
    random, rows = np.random.default_rng(0), {name: [name] for name in DETECTORS}
    for classes, width, count in SHAPES:
        labels = np.arange(count) % classes
        noise = random.normal(size=(count, width))
        features = np.maximum(random.normal(size=(classes, width))[labels] + noise, 0)
        training = Training(features, labels, shrinkage=0.5, outliers=Rows.of(abs(noise[:200])))
        for name, kind in DETECTORS.items():
            rows[name].append(milliseconds(partial(kind.fit(training).score, features[:1]), 21))
    head = [f"{n} x {width} in {classes} classes" for classes, width, n in SHAPES]
    print_table("Scoring one image, ms", ["", *head], rows.values())


def posts(file: bytes) -> dict[str, dict[str, object]]:
    text = base64.b64encode(file).decode()
    tensor = {"name": "image", "shape": [1], "datatype": "BYTES", "data": [text]}
    return {
        "raw body": {"url": "/classify", "content": file},
        "multipart": {"url": "/classify", "files": {"file": file}},
        "JSON": {"url": "/classify", "json": {"image": text}},
        "v2 infer": {
            "url": "/v2/models/oodgate/infer",
            "content": json.dumps({"inputs": [tensor]}),
        },
        f"batch of {BATCH}": {"url": "/classify/batch", "files": [("file", file)] * BATCH},
    }


async def routes(files: list[bytes], log: Path) -> None:
    port = free_port()
    async with Server([sys.executable, "-m", "oodgate", "serve", "--port", str(port)], port, log):
        with httpx2.Client(base_url=f"http://{HOST}:{port}", timeout=60, trust_env=False) as client:

            def timed(method: str, **request: object) -> str:
                return milliseconds(lambda: client.request(method, **request).raise_for_status(), 5)

            forms = list(map(posts, files))
            rows = [[name, *(timed("POST", **form[name]) for form in forms)] for name in forms[0]]
            paths = ["/health", "/ready", "/metrics", "/gate", "/gate/distribution", "/", "/docs"]
            rows += [[path, timed("GET", url=path), ""] for path in paths]
    print_table("A lone request, ms", ["", "Small", "Large"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="a phone's JPEG")
    path = parser.parse_args().photo
    pillow_heif.register_heif_opener()
    large = Image.open(path).convert("RGB")
    small = large.reduce(8)
    formats([small, large])
    detectors()
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(routes([saved(small, "JPEG"), path.read_bytes()], Path(folder, "log")))


if __name__ == "__main__":
    main()
