"""Default and fast gates against the untuned Mahalanobis++, on sets with train/ and test/.

Each draw fits up to 50 images from each of 70% of a set's classes. Its other classes are the near
unknowns. The untuned gate is `--no-tune`, and the degraded images are blurred by 1% of their
shorter side or saved at JPEG quality 20.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import oodgate
from benchmarks import image_sets
from benchmarks.common import print_table, some
from benchmarks.image_sets import accepted, encoded, link_images, score, shuffled_classes
from benchmarks.safety import blank_frames
from oodgate.datasets.dataset import Dataset, read_dataset
from oodgate_detectors.stats.metrics import point_figures

KINDS = {"untuned": {"tune": False}, "default": {}, "fast": {"fast": True}}
KNOWN_CLASS_SHARE = 0.7
MOST_FITTED, MOST_TESTED, MOST_DEGRADED = 50, 45, 100
FIGURES = ["Near FPR@95", "Accuracy", "TPR", "Unrelated", "Blank", "Blurred", "JPEG 20", "Tuned"]


def split(root: Path, draw: int, folder: Path) -> tuple[Path, Dataset, Dataset]:
    """Return the folder to fit, and the known and near unknown test images."""
    classes = sorted(shuffled_classes(root / "train", 0), key=lambda files: files[0].parent)
    order = np.random.default_rng(draw).permutation(len(classes))
    known, near = np.split(order, [round(KNOWN_CLASS_SHARE * len(classes))])
    tested = {
        files[0].parent.name: files[:MOST_TESTED] for files in shuffled_classes(root / "test", 0)
    }
    sets = (
        read_dataset(
            link_images(chain(*(tested[classes[n][0].parent.name] for n in part)), folder / name)
        )
        for name, part in (("known", known), ("near", near))
    )
    return link_images(chain(*(classes[n][:MOST_FITTED] for n in known)), folder / "train"), *sets


def degraded(known: Dataset, *, blur: bool) -> Iterator[bytes]:
    for path in some([sample.path for sample in known.samples], MOST_DEGRADED):
        image = Image.open(path).convert("RGB")
        blurred = image.filter(ImageFilter.GaussianBlur(0.01 * min(image.size)))
        yield encoded(blurred, "BMP") if blur else encoded(image, quality=20)


def measure(gate: oodgate.Gate, known: Dataset, near: Dataset, unrelated: Dataset) -> list[float]:
    scored = score(gate, known)
    others = unrelated, blank_frames(), degraded(known, blur=True), degraded(known, blur=False)
    return [
        point_figures(scored.scores, score(gate, near).scores)[0],
        scored.right(gate.info.labels).mean(),
        scored.accepted(gate.thresholds.own).mean(),
        *(accepted(gate, images) for images in others),
        bool(gate.info.backbone.tuning_digest),
    ]


def main() -> None:
    parser = image_sets.parser(__doc__, draws=3)
    parser.add_argument("--unrelated", type=Path, required=True)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--first-draw", type=int, default=0)
    options = parser.parse_args()
    unrelated = read_dataset(options.unrelated, labelled=False)
    found = defaultdict(lambda: defaultdict(list))
    draws = range(options.first_draw, options.first_draw + options.draws)
    for draw, root, kind in product(draws, options.sets, options.kinds):
        with tempfile.TemporaryDirectory() as folder:
            train, known, near = split(root, draw, Path(folder))
            started = time.perf_counter()
            with oodgate.fit(train, backbone=options.backbone, **KINDS[kind]).gate as gate:
                seconds = time.perf_counter() - started
                figures = 100 * np.array(measure(gate, known, near, unrelated))
        found[kind][root.name].append(figures)
        print(root.name, kind, draw, figures.round(1).tolist(), f"{seconds:.0f} s", flush=True)
    for kind, by_set in found.items():
        means = {name: np.mean(figures, axis=0) for name, figures in by_set.items()}
        means["Mean"] = np.mean(list(means.values()), axis=0)
        rows = [[name, *(f"{value:.1f}" for value in each)] for name, each in means.items()]
        print_table(f"{kind}, % ({options.backbone}, {options.draws} draws)", ["", *FIGURES], rows)


if __name__ == "__main__":
    main()
