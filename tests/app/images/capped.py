"""Decodes files under a cap on memory and processor time, and prints what each one took.

Usage: capped.py SPARE_MIB SECONDS FILE...
"""

import json
import os
import re
import resource
import sys
from pathlib import Path

import imagecodecs
import pillow_heif  # noqa: F401

from oodgate import ImageError
from oodgate.images.decode import decode
from oodgate.images.limits import MIB, lift_pillow_limit, process_budget
from oodgate.images.preprocessing import Preprocessing

PREPROCESSING = Preprocessing(
    width=224,
    height=224,
    crop_pct=0.9,
    crop_mode="center",
    interpolation="bicubic",
    mean=(0.5, 0.5, 0.5),
    std=(0.5, 0.5, 0.5),
)


def memory(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def attempt(path, spare, seconds):
    outcome, budget = {"status": 200, "reserved": 0}, process_budget()
    reserve = budget.reserve
    budget.reserve = lambda amount: outcome.update(reserved=amount) or reserve(amount)
    resource.setrlimit(resource.RLIMIT_DATA, (memory("VmData") + spare * MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    before = memory("VmRSS")
    try:
        outcome["centre"] = decode(path, PREPROCESSING)[112, 112].tolist()
    except ImageError as error:
        outcome.update(status=error.status, error=str(error))
    return outcome | {"taken": memory("VmHWM") - before}


if __name__ == "__main__":
    spare, seconds, *paths = sys.argv[1:]
    lift_pillow_limit()
    # Loaded now, so that they are not counted.
    _ = imagecodecs.png_decode, imagecodecs.tiff_decode, imagecodecs.webp_decode
    for path in paths:
        # A process each, because the peak cannot be reset.
        if not os.fork():
            print(json.dumps(attempt(path, int(spare), int(seconds))), flush=True)
            os._exit(0)
        if os.wait()[1]:
            sys.exit(f"{path} broke a cap")
