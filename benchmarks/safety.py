"""Whether small, augmented and one-class gates keep their TPR and keep unrelated images out.

Each set holds train/ and test/. An augmented set has each photo and three flipped or turned
versions, under names that do not tell so.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain, product
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

import oodgate
from benchmarks import image_sets
from benchmarks.common import print_table
from benchmarks.image_sets import accepted, encoded, link_images, shuffled_classes
from oodgate.datasets.dataset import read_dataset

SIZES = (10, 20, 50)
MOST_CLASSES, MOST_TESTED = 7, 45


def blank_frames() -> Iterator[bytes]:
    """Yield flat frames and noisy ones, other than those that a fit checks itself on."""
    random = np.random.default_rng(1)
    for level, noise in product((0, 4, 128, 255), (0, 2)):
        pixels = random.normal(level, noise, (480, 640, 3)).clip(0, 255).astype(np.uint8)
        yield encoded(Image.fromarray(pixels), quality=90)


def augment(folder: Path) -> None:
    for file in sorted(folder.glob("*/*")):
        with Image.open(file) as image:
            for turn in Random(file.name).sample(list(Image.Transpose), 3):
                content = encoded(image.transpose(turn), quality=90)
                (file.parent / f"{sha256(content).hexdigest()[:16]}.jpg").write_bytes(content)


def main() -> None:
    parser = image_sets.parser(__doc__, draws=3)
    parser.add_argument("--unrelated", type=Path, required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--detector")
    parser.add_argument("--tune", action=argparse.BooleanOptionalAction)
    options = parser.parse_args()
    fit_options = {"backbone": options.backbone, "detector": options.detector, "tune": options.tune}
    unrelated, blanks = read_dataset(options.unrelated, labelled=False), list(blank_frames())
    found = defaultdict(list)
    conditions = product(options.sets, options.sizes, (False, True), (True, False))
    for (root, size, augmented, one), draw in product(conditions, range(options.draws)):
        # A TPR of 95% needs 19 different photos, and a fit with fewer is refused.
        if one and size < 19:
            continue
        # All draws share their photos, so that each goes through the backbone once.
        pool = [files[: max(SIZES)] for files in shuffled_classes(root / "train", 0)[:MOST_CLASSES]]
        random = Random(draw)
        classes = [pool[draw % len(pool)]] if one else random.sample(pool, len(pool) - draw % 4)
        train = [random.sample(files, min(size, len(files))) for files in classes]
        test = (
            sorted((root / "test" / each[0].parent.name).iterdir())[:MOST_TESTED] for each in train
        )
        with tempfile.TemporaryDirectory() as folder:
            data = link_images(chain(*train), Path(folder, "train"))
            if augmented:
                augment(data)
            with oodgate.fit(data, **fit_options).gate as gate:
                fresh = read_dataset(link_images(chain(*test), Path(folder, "test")))
                figures = [100 * accepted(gate, each) for each in (fresh, unrelated, blanks)]
        condition = "one" if one else "many", size, "augmented" if augmented else "plain"
        found[condition].append(figures)
        print(root.name, *condition, draw, np.round(figures, 1), flush=True)
    rows = [
        [*condition, len(each), *(f"{x:.1f}" for x in (np.mean(each, 0)[0], *np.max(each, 0)[1:]))]
        for condition, each in sorted(found.items())
    ]
    head = ["Classes", "Photos a class", "", "Gates", "Mean TPR", "Most unrelated", "Most blank"]
    print_table(f"Accepted, % ({options.backbone})", head, rows)


if __name__ == "__main__":
    main()
