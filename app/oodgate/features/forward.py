"""Files through the backbone: the same code on this machine and on a cluster's workers."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from oodgate.datasets.hashing import hash_bytes
from oodgate.errors import ImageError, OodgateError
from oodgate.features.degraded import degraded_pixels
from oodgate.features.sketch import THUMBNAIL_SIDE, TONE, Sketches, sketch
from oodgate.images.decode import Pixels, decode_with_thumbnail
from oodgate.images.sources import read_file
from oodgate.runtime.interface import ImageOutputs
from oodgate.runtime.pipeline import Pipeline, result_or_error


class FileOutputs(NamedTuple):
    """The backbone's features and logits for some files, and the sketches of their pixels."""

    features: NDArray[np.float32]
    logits: NDArray[np.float32]
    sketches: Sketches

    @property
    def outputs(self) -> ImageOutputs:
        return ImageOutputs(self.features, self.logits, self.sketches[:, TONE])


OutputsOrError: TypeAlias = FileOutputs | OodgateError


class Hashed(NamedTuple):
    """A file, the hash that its content had, and whether a degraded copy of it is wanted."""

    path: Path
    content_hash: int
    degraded: bool = False

    def read(self) -> bytes:
        """Read the file and check its hash, so that no other content is cached under that hash."""
        content = read_file(self.path)
        if hash_bytes(content) != self.content_hash:
            raise ImageError("the file changed while it was in use")
        return content


def forward(
    pipeline: Pipeline, files: Iterable[Hashed | Path | bytes], *, logits: bool
) -> Iterator[OutputsOrError]:
    """Yield each file's outputs in order, as a batch of one, or the reason why it has none."""
    sketches: dict[int, Sketches] = {}

    def pixels(place: int, file: Hashed | Path | bytes) -> Pixels:
        if isinstance(file, Hashed) and file.degraded:
            decoded = degraded_pixels(file.read(), file.content_hash, pipeline.preprocessing)
            thumbnail = Image.fromarray(decoded).resize(
                (THUMBNAIL_SIDE, THUMBNAIL_SIDE), reducing_gap=2
            )
        else:
            source = file.read() if isinstance(file, Hashed) else file
            decoded, thumbnail = decode_with_thumbnail(
                source, pipeline.preprocessing, THUMBNAIL_SIDE
            )
        sketches[place] = sketch(thumbnail)
        return decoded

    sources = (partial(pixels, place, file) for place, file in enumerate(files))
    for place, future in enumerate(pipeline.stream(sources, lambda outputs: outputs)):
        if isinstance(result := result_or_error(future), OodgateError):
            yield result
        else:
            # An unused head can be fifty times as wide as the features.
            kept = result.logits if logits else np.empty((1, 0), np.float32)
            yield FileOutputs(result.features, kept, np.hstack([sketches.pop(place), result.tones]))
