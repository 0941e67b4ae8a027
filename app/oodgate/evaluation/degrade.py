"""Known images as a dirty lens, a dark room, a lossy link or a turned camera would give them."""

import io
from collections.abc import Callable, Iterator

from PIL import Image, ImageEnhance, ImageFilter

from oodgate.evaluation.figures import KnownFigures
from oodgate.features.extractor import Extractor
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.gate import Gate
from oodgate.images.decode import open_upright
from oodgate_detectors.stats.arrays import spread_sample

MOST_IMAGES = 200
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

    def files() -> Iterator[bytes]:
        for row in rows:
            image = open_upright(known.dataset.samples[row].path, preprocessing, side, by=min)
            yield from (fault(image) for fault in FAULTS.values())

    outputs = extractor.run(files(), logits=scorer.head is None).outputs
    figures = []
    for place, name in enumerate(FAULTS):
        scored = ScoredImages(*scorer.predict(outputs.at(slice(place, None, len(FAULTS)))))
        right = scored.predicted == classes[rows]
        figures.append(KnownFigures.of(name, scored.accepted(thresholds), right))
    return figures
