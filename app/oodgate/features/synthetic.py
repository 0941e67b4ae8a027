"""Synthetic images that no gate should accept: NINCO's 17 unit tests, and a covered lens."""

import io
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from oodgate.features.extractor import Extractor, ImageFeatures
from oodgate.images.decode import Pixels, decode
from oodgate.runtime.interface import ImageOutputs
from oodgate_detectors.stats.arrays import Floats

SIDE = 224
SHAPE = (SIDE, SIDE, 3)
IMAGES_PER_SET = 6
BLANK_SETS = ("black", "white", "grey", "lens cap")


class SyntheticFeatures(NamedTuple):
    """The name of the set that each synthetic image belongs to, and their outputs."""

    sets: tuple[str, ...]
    outputs: ImageOutputs


def synthetic_features(
    images: ImageFeatures, extractor: Extractor, *, logits: bool
) -> SyntheticFeatures:
    samples, preprocessing = images.dataset.samples, extractor.pipeline.preprocessing
    known = samples[:: 1 + len(samples) // IMAGES_PER_SET]
    pairs = synthetic_images([decode(sample.path, preprocessing) for sample in known])
    sets, files = zip(*pairs, strict=True)
    return SyntheticFeatures(sets, extractor.run(files, logits=logits).outputs)


def synthetic_images(known: Sequence[Pixels]) -> Iterator[tuple[str, bytes]]:
    """Yield each image's set and file. Two sets shuffle the pixels of `known` images."""
    random = np.random.default_rng(0)

    def uniform() -> Floats:
        return random.random(SHAPE)

    def flat(colour: float | Floats) -> Floats:
        return np.broadcast_to(colour, SHAPE)

    def stripes(colours: Floats, *, upright: bool) -> Floats:
        across = flat(colours[np.arange(SIDE) * len(colours) // SIDE])
        return across if upright else across.swapaxes(0, 1)

    def many_colours() -> Floats:
        return random.random((random.choice([4, 5, 7, 10, 15, 20]), 3))

    def smooth(*, each_channel: bool) -> Floats:
        # Enlarged coarse noise: a wide blur in 8 bits would leave only a few levels.
        cells = random.choice([3, 4, 6, 9, 12])
        coarse = _to_image(random.random((cells, cells, 3)))
        field = coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        low, high = np.array(field.getextrema(), np.float64).T
        if not each_channel:
            low, high = low.min(), high.max()
        return np.asarray((np.asarray(field) - low) / (high - low))

    def blobs() -> Floats:
        field = _blur(np.where(uniform() < 0.7, 1.0, 0.0), random.uniform(1.5, 4))
        return np.where(field < 0.75, 0, field)

    def permuted() -> Floats:
        pixels = known[int(random.integers(len(known)))]
        rows = pixels.reshape(-1, 3)
        return np.asarray(rows[random.permutation(len(rows))].reshape(pixels.shape) / 255)

    sets: dict[str, Callable[[], Floats]] = {
        "uniform noise": uniform,
        "Gaussian noise": lambda: random.normal(0.5, random.uniform(0.05, 0.5), SHAPE),
        "Rademacher noise": lambda: uniform().round(),
        "blobs": blobs,
        "black": lambda: flat(0),
        "white": lambda: flat(1),
        "grey": lambda: flat(random.random()),
        "monochrome": lambda: flat(random.random(3)),
        "tricolour": lambda: stripes(random.random((3, 3)), upright=random.random() < 0.5),
        "primary tricolour": lambda: stripes(
            random.random((3, 3)).round(), upright=random.random() < 0.5
        ),
        "horizontal stripes": lambda: stripes(many_colours(), upright=False),
        "vertical stripes": lambda: stripes(many_colours(), upright=True),
        "smooth noise": lambda: smooth(each_channel=False),
        "smooth noise+": lambda: smooth(each_channel=True),
        "smooth colour": lambda: (
            (smooth(each_channel=True) - 0.5) * random.uniform(0.2, 0.6) + random.random(3)
        ),
        "pixel permutation": permuted,
        "smooth pixel permutation": lambda: _blur(permuted(), random.uniform(1, 8)),
        "lens cap": lambda: _blur(
            random.normal(random.uniform(0.004, 0.04), 0.015, SHAPE), random.random()
        ),
    }
    for name, draw in sets.items():
        for _ in range(1 if name in ("black", "white") else IMAGES_PER_SET):
            file = io.BytesIO()
            _to_image(draw()).save(file, "BMP")
            yield name, file.getvalue()


def _to_image(levels: Floats) -> Image.Image:
    return Image.fromarray((255 * levels + 0.5).clip(0, 255).astype(np.uint8))


def _blur(levels: Floats, radius: float) -> Floats:
    blurred = _to_image(levels).filter(ImageFilter.GaussianBlur(radius))
    return np.asarray(blurred, np.float64) / 255
