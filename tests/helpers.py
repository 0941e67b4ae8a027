import io
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx2
import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

DIGITS = load_digits()
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
# A real backbone on a small input keeps most fits to a few seconds.
SMALL = {"backbone": "resnet18.a1_in1k", "image_size": 64, "tune": False}
SMALL_OPTIONS = ["--backbone", "resnet18.a1_in1k", "--image-size", "64", "--no-tune"]


def write_digits(root, start, stop, digits=range(5), names=NAMES):
    """Class folders from one fixed shuffle of each digit, so that disjoint ranges are fresh."""
    for digit in digits:
        folder = root / names[digit]
        folder.mkdir(parents=True, exist_ok=True)
        rows = np.random.default_rng(digit).permutation(np.flatnonzero(DIGITS.target == digit))
        for row in rows[start:stop]:
            Image.fromarray((DIGITS.images[row] * 15).astype(np.uint8)).save(folder / f"{row}.png")
    return root


def files_in(root):
    return sorted(root.glob("*/*.png"))


def accepted_share(verdicts):
    return np.mean([verdict.decision == "accept" for verdict in verdicts])


def encode(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def blobs(classes=6, per_class=60, width=24, seed=0):
    """Gaussian classes; every seed draws from the same population."""
    population = np.random.default_rng(99)
    centres = population.normal(size=(classes, width)) + 2
    mixing = population.normal(size=(width, width)) * 0.1
    labels = np.repeat(np.arange(classes), per_class)
    noise = np.random.default_rng(seed).normal(size=(len(labels), width))
    return centres[labels] + noise @ mixing, labels


def run(*arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-m", "oodgate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def assert_refused(result, *phrases):
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    assert len(result.stderr.splitlines()) <= 2, result.stderr
    for phrase in phrases:
        assert phrase in result.stderr


def eventually(condition, seconds=120):
    """The condition's first true value. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


@contextmanager
def serving(*arguments, command=(sys.executable, "-m", "oodgate"), env=None, warm=True, **options):
    """A real server on a free loopback port: yields its client, with `.process` and `.log`."""
    command = [*command, "serve", *map(str, arguments), "--port", "0"]
    env = {"OODGATE_DRAIN_SECONDS": "0", **(env or os.environ)}
    log, pattern = [], rf'{"Serving .* at" if warm else "Listening on"} (http://[^"]+)'
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=env, **options
    ) as process:
        reader = threading.Thread(target=lambda: log.extend(line for line in process.stderr))
        reader.start()
        try:
            eventually(lambda: re.search(pattern, "".join(log)) or not reader.is_alive(), 300)
            address = re.search(pattern, "".join(log))
            assert address, "".join(log)
            with httpx2.Client(base_url=address[1], timeout=60, trust_env=False) as client:
                client.process, client.log = process, log
                yield client
        finally:
            process.terminate()
            reader.join(60)
            process.kill()
