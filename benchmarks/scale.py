"""The default fit from cached synthetic features, and scoring beside pytorch-ood's Mahalanobis.

It needs Linux, and twice the features' size in the temporary folder: 11 GB at ImageNet's size.
"""

import argparse
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from oodgate.backbone.lookup import find_backbone
from oodgate.backbone.spec import Backbone
from oodgate.datasets.dataset import Dataset, Sample
from oodgate.features.extractor import Extractor
from oodgate.features.feature_cache import FeatureCache
from oodgate.features.forward import FileOutputs
from oodgate.fitting.fit_options import DetectorChoice
from oodgate.fitting.parts import fit_parts
from oodgate.fitting.training_set import TrainingSet
from oodgate.runtime.pipeline import Pipeline
from oodgate.runtime.start import start_pipeline
from oodgate_detectors import Calibration, Detector
from oodgate_detectors.stats.arrays import blocks

SCORED_ROWS = 128


class PeakMemory(threading.Thread):
    """Of anonymous memory, which leaves out mapped files."""

    daemon, gigabytes = True, 0.0

    def run(self) -> None:
        while found := re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text()):
            self.gigabytes = max(self.gigabytes, int(found[1]) * 1024 / 1e9)
            time.sleep(0.02)


def drawer(classes: int, width: int, seed: int = 1) -> Callable[[np.ndarray], np.ndarray]:
    random = np.random.default_rng(0)
    centres = (1 + random.normal(0, 0.2, (classes, width))).astype(np.float32)
    spreads = random.uniform(0.3, 1.5, width).astype(np.float32)
    noise = np.random.default_rng(seed)
    return lambda y: centres[y] + spreads * noise.standard_normal((len(y), width), np.float32)


def start_backbone() -> tuple[Pipeline, Backbone]:
    """Only its name matters: no image goes through it."""
    found = find_backbone("resnet18.a1_in1k", image_size=32)
    return start_pipeline(found, "cpu", "auto")[0], found.backbone


def fill_cache(classes: np.ndarray, width: int) -> None:
    pipeline, backbone = start_backbone()
    cache, draw = FeatureCache(backbone, pipeline.runtime), drawer(classes.max() + 1, width)
    hashes, random = np.arange(len(classes), dtype=np.uint64), np.random.default_rng(0)
    for rows in blocks(len(classes)):
        features = draw(classes[rows])
        sketches = random.integers(40, 2**16, (len(features), 20)).astype(np.float32)
        sketches[:, 16:] = 128
        cache.add(hashes[rows], FileOutputs(features, features[:, :0], sketches))


def time_scoring(detector: Detector, features: np.ndarray) -> None:
    import torch
    from pytorch_ood.detector import Mahalanobis

    peer, metric = Mahalanobis(None), detector.metric
    peer.mu, peer.precision = (
        torch.tensor(a).float() for a in (metric.class_means, metric.precision)
    )
    for rows in (features, features[:1]):
        seconds = []
        for score, inputs in ((detector.score, rows), (peer.predict_features, torch.tensor(rows))):
            times = []
            for _ in range(3):
                started = time.perf_counter()
                score(inputs)
                times.append((time.perf_counter() - started) / len(rows))
            seconds.append(np.median(times))
        ours, theirs = 1000 * np.array(seconds)
        print(
            f"Scoring {len(rows)}: {ours:.3f} ms each, against {theirs:.2f}: {theirs / ours:.0f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1_280_000)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--width", type=int, default=1024)
    options = parser.parse_args()
    draw, labels = (
        drawer(options.classes, options.width, seed=2),
        list(map(str, range(options.classes))),
    )
    classes = np.arange(options.images) * options.classes // options.images
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OODGATE_CACHE_DIR"] = folder
        # Apart, so that this process is like a second fit, which imports no torch.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(fill_cache, classes, options.width).result()
        pipeline, backbone = start_backbone()
        (memory := PeakMemory()).start()
        samples = [Sample(Path(f"{n}.jpg"), labels[c], n) for n, c in enumerate(classes.tolist())]
        started = time.perf_counter()
        train = Extractor(pipeline, backbone).extract(Dataset(Path(), samples), logits=False)
        print(f"Reading the cache: {time.perf_counter() - started:.0f} s", flush=True)
        training_set = TrainingSet(labels, train)
        training = training_set.training()
        parts = fit_parts(
            training_set,
            training,
            DetectorChoice.checked(None, {}, "auto", outliers=False).fit(training),
        )
        threshold = Calibration(parts.held_out.scores).threshold(0.95)
        print(f"The whole fit: {time.perf_counter() - started:.0f} s, {memory.gigabytes:.2f} GB")
    fresh = draw(np.arange(10_000) % options.classes)
    print(f"TPR on fresh rows: {np.mean(parts.scorer.detector.score(fresh) >= threshold):.1%}")
    time_scoring(parts.scorer.detector, fresh[:SCORED_ROWS])


if __name__ == "__main__":
    main()
