"""Synthetic images whose features tell whether a runtime computes what was fitted."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from oodgate.errors import BackboneError
from oodgate.images.preprocessing import Preprocessing
from oodgate.runtime.interface import Runtime
from oodgate.tensors import Tensors

LOWEST_COSINE = 0.995
# The smallest difference between CPUs changes how int8 rounds in all later layers.
LOWEST_INT8_COSINE = 0.97


@dataclass(frozen=True, eq=False)
class Probes:
    """Drawn image files and their features. A gate keeps the files, so the drawing may change."""

    images: Sequence[bytes]
    features: NDArray[np.float32]

    @classmethod
    def record(cls, runtime: Runtime, preprocessing: Preprocessing) -> Self:
        images = [
            _draw(1, (1400, 1050), "JPEG"),
            _draw(2, (300, 400), "PNG"),
            _draw(3, (96, 64), "PNG"),
        ]
        features = _features(images, runtime, preprocessing)
        if not (np.isfinite(features).all() and features.any(axis=1).all()):
            raise BackboneError("the backbone gives zero or non-finite features: check its weights")
        return cls(images, features)

    def tensors(self) -> Tensors:
        images = (np.frombuffer(image, np.uint8) for image in self.images)
        named = {f"probe_images/{index}": image for index, image in enumerate(images)}
        return {"probe_features": self.features, **named}

    @classmethod
    def parse(cls, tensors: Tensors) -> Self:
        features = tensors["probe_features"]
        return cls([tensors[f"probe_images/{n}"].tobytes() for n in range(len(features))], features)

    def reproduced_by(self, runtime: Runtime, preprocessing: Preprocessing) -> bool:
        found = _features(self.images, runtime, preprocessing)
        if found.shape != self.features.shape or not np.isfinite(found).all():
            return False
        lowest = LOWEST_INT8_COSINE if runtime.dtype == "int8" else LOWEST_COSINE
        return bool((cosines(found, self.features) > lowest).all())


def cosines(some: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the cosine of each pair of rows, which is 0 for a zero row."""
    lengths = np.linalg.norm(some, axis=1) * np.linalg.norm(others, axis=1)
    return np.asarray(np.vecdot(some, others) / np.where(lengths > 0, lengths, 1))


def _features(
    images: Sequence[bytes], runtime: Runtime, preprocessing: Preprocessing
) -> NDArray[np.float32]:
    # Only here, so that `inspect` loads no decoder.
    from oodgate.images.decode import decode

    batches = (np.stack([decode(image, preprocessing)]) for image in images)
    return np.concatenate([runtime.run(batch).features for batch in batches])


def _draw(seed: int, size: tuple[int, int], file_format: str) -> bytes:
    random = np.random.default_rng(seed)
    image = Image.new("RGB", size, (150, 130, 110))
    draw = ImageDraw.Draw(image)
    for shape in [draw.rectangle, draw.ellipse] * 12:
        corner = random.random(2) * size * 0.8
        box = [*corner, *(corner + random.uniform(0.05, 0.4, 2) * size)]
        shape(box, fill=tuple(random.integers(0, 256, 3).tolist()))
    file = io.BytesIO()
    image.save(file, file_format)
    return file.getvalue()
