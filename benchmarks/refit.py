"""Times a first fit, a second fit, and one that is killed halfway and resumed.

The cache starts empty, but the backbone should already be downloaded. Options that this
script does not know, such as --backbone, go to `oodgate fit`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from safetensors import safe_open

from oodgate.gate.file import read_gate


def start(data: Path, options: list[str], folder: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "oodgate", "fit", str(data), "-o", str(folder / "gate")]
    environment = os.environ | {"OODGATE_CACHE_DIR": str(folder)}
    return subprocess.Popen([*command, *options], env=environment, stdout=subprocess.DEVNULL)


def timed_fit(data: Path, options: list[str], folder: Path) -> tuple[float, str]:
    """The seconds, with Python's start, and the gate's id."""
    started = time.perf_counter()
    if start(data, options, folder).wait():
        sys.exit("the fit failed")
    return time.perf_counter() - started, read_gate(folder / "gate").info.gate


def cached_images(folder: Path) -> int:
    count = 0
    for entry in folder.glob("features/[!.]*"):
        with safe_open(entry, "numpy") as file:
            count += file.get_slice("hashes").get_shape()[0]
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    arguments, options = parser.parse_known_args()
    data = arguments.data
    with tempfile.TemporaryDirectory() as temporary:
        whole, broken = Path(temporary, "whole"), Path(temporary, "broken")
        first, first_id = timed_fit(data, options, whole)
        images = cached_images(whole)
        second, second_id = timed_fit(data, options, whole)
        again = cached_images(whole) - images

        started = time.perf_counter()
        with start(data, options, broken) as process:
            while cached_images(broken) < images / 2:
                if process.poll() is not None:
                    sys.exit("the fit ended before it could be killed: give more images")
                time.sleep(0.1)
            process.kill()
        killed, saved = time.perf_counter() - started, cached_images(broken)
        resumed, resumed_id = timed_fit(data, options, broken)
        rest = cached_images(broken) - saved

    print("| Fit | Images added to the cache | Seconds | Of the first | Gate |")
    print("|---|---|---|---|---|")
    for name, count, seconds, gate in [
        ("First", images, first, first_id),
        ("Second", again, second, second_id),
        ("Killed", saved, killed, ""),
        ("Resumed", rest, resumed, resumed_id),
    ]:
        print(f"| {name} | {count} | {seconds:.1f} | {seconds / first:.0%} | {gate} |")


if __name__ == "__main__":
    main()
