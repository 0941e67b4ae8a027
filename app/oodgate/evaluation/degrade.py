"""Known images as a dirty lens, a dark room, a lossy link or a turned camera would give them."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from oodgate.evaluation.figures import KnownFigures
from oodgate.features.extractor import Extractor
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.gate import Gate
from oodgate.images.decode import open_upright
from oodgate_detectors.stats.arrays import Floats, Ints, blocks, spread_sample

MOST_IMAGES, IMAGES_IN_MEMORY = 200, 20
BLUR_SHARE = 0.01
BRIGHTNESS = 0.4
JPEG_QUALITY = 15


def _saved(image: Image.Image, file_format: str = "BMP", **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


FAULTS: dict[str, Callable[[Image.Image], bytes]] = {
    "unchanged": _saved,
    "blurred": lambda it: _saved(it.filter(ImageFilter.GaussianBlur(BLUR_SHARE * min(it.size)))),
    "darkened": lambda it: _saved(ImageEnhance.Brightness(it).enhance(BRIGHTNESS)),
    "recompressed": lambda it: _saved(it, "JPEG", quality=JPEG_QUALITY),
    "turned": lambda it: _saved(it.transpose(Image.Transpose.ROTATE_90)),
}


def degraded_figures(gate: Gate, known: ScoredImages, extractor: Extractor) -> list[KnownFigures]:
    preprocessing, scorer = gate.info.preprocessing, gate.scorer
    thresholds = gate.thresholds.own
    classes = known.dataset.classes(gate.info.labels)
    # One cell for all, since a share of each class, rounded up, would grow with their number.
    rows = spread_sample(0 * classes, MOST_IMAGES)
    side = 2 * max(preprocessing.width, preprocessing.height)

    def scored(part: slice) -> tuple[Floats, Ints]:
        paths = (known.dataset.samples[row].path for row in rows[part])
        images = (open_upright(path, preprocessing, side, by=min) for path in paths)
        files = (fault(image) for image in images for fault in FAULTS.values())
        return scorer.predict(extractor.run(files, logits=scorer.head is None).outputs)

    parts = zip(*map(scored, blocks(len(rows), IMAGES_IN_MEMORY)), strict=True)
    scores, predicted = (np.concatenate(part).reshape(-1, len(FAULTS)) for part in parts)
    figures = []
    for place, name in enumerate(FAULTS):
        accepted = ScoredImages(scores[:, place], predicted[:, place]).accepted(thresholds)
        figures.append(KnownFigures.of(name, accepted, predicted[:, place] == classes[rows]))
    return figures
