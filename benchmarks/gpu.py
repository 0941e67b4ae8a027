"""Checks that a GPU gives the CPU's verdicts, then times it. Exits with 1 if a check fails.

With --device cpu, the code that CUDA runs is run on the CPU, which proves only that it runs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import oodgate
from benchmarks import serving
from benchmarks.common import print_table
from benchmarks.offline import bare_rate
from oodgate import Gate, Verdict
from oodgate.datasets.folders import image_files
from oodgate.gate.file import read_gate
from oodgate.images.decode import decode
from oodgate.options import DEFAULT_BACKBONE, FloatType
from oodgate.runtime.pipeline import Pipeline
from oodgate.runtime.selection import batching_runtimes

MOST_TPR_GAP = 0.005
# An image at the threshold, or between two classes, may fall either way.
LEAST_AGREEMENT = 0.99


def load(path: Path, device: str, dtype: FloatType) -> Gate:
    sealed = read_gate(path)
    backbone, probes = sealed.content.backbone, sealed.content.probes
    runtime = next(batching_runtimes(backbone, probes, [dtype], None, device))
    if not probes.reproduced_by(runtime, backbone.preprocessing):
        sys.exit(f"{dtype} on {device} does not reproduce the probe images' features")
    return Gate(sealed, Pipeline(runtime, backbone.preprocessing))


def verdicts(gate: Gate, files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Whether each image is accepted, and its label."""
    results = list(gate.classify_many(files))
    if failures := [result for result in results if not isinstance(result, Verdict)]:
        sys.exit(f"{len(failures)} images failed: {failures[0]}")
    accepted = [result.decision == "accept" for result in results]
    return np.array(accepted), np.array([result.label for result in results])


def check(options: argparse.Namespace, folder: Path) -> bool:
    files, rows, rates = list(image_files(options.test)), [], {}
    for fitted_on in dict.fromkeys(["cpu", options.device]):
        path = folder / f"{fitted_on}.safetensors"
        oodgate.fit(options.train, path, backbone=options.backbone, device=fitted_on)
        accepted, labels = verdicts(Gate.load(path, device="cpu"), files)
        for dtype in options.dtypes:
            gate = load(path, options.device, dtype)
            also_accepted, other_labels = verdicts(gate, files)
            same = np.mean(accepted == also_accepted), np.mean(labels == other_labels)
            tprs = accepted.mean(), also_accepted.mean()
            passed = min(same) >= LEAST_AGREEMENT and np.ptp(tprs) <= MOST_TPR_GAP
            shares = (f"{share:.2%}" for share in (*tprs, *same))
            rows.append((fitted_on, dtype, *shares, "yes" if passed else "NO"))
            runtime = gate.pipeline.runtime
            if dtype not in rates:
                rate = bare_rate(
                    runtime, decode(files[0], gate.info.preprocessing), options.seconds
                )
                rates[dtype] = (dtype, runtime.max_batch, f"{rate:.0f}")
    head = ["Fitted on", "dtype", "TPR on the CPU", f"TPR, batched on {options.device}"]
    head += ["Same decision", "Same label", "Passed"]
    print_table(f"{options.backbone}: {len(files)} known images", head, rows)
    print_table("The bare model", ["dtype", "Batch", "Images/s"], rates.values())
    return all(row[-1] == "yes" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("train", type=Path, help="class folders of photos of about 500 px")
    add("test", type=Path, help="other images of the same classes")
    add("--backbone", default=DEFAULT_BACKBONE)
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--dtypes", nargs="+", choices=["fp16", "bf16", "fp32"], default=["fp16", "fp32"])
    add("--seconds", type=float, default=3, help="of each timing")
    options, rest = parser.parse_known_args()
    arguments = [str(options.train), "--device", options.device, "--seconds", str(options.seconds)]
    arguments += ["--backbones", options.backbone, "--stacks", "oodgate", "litserve-timm-half"]
    # Any other option is one of benchmarks.serving, such as --search.
    served = serving.parse([*arguments, "--inputs", "photos", "--connections", "64", "1", *rest])
    with tempfile.TemporaryDirectory() as folder:
        passed = check(options, Path(folder))
    serving.compare(served)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
