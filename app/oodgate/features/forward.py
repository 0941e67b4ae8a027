"""Files through the backbone: the same code on this machine and on a cluster's workers."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oodgate.datasets.hashing import hash_bytes
from oodgate.errors import ImageError, OodgateError
from oodgate.images.decode import read_file
from oodgate.runtime.interface import Outputs
from oodgate.runtime.pipeline import Pipeline, result_or_error

OutputsOrError: TypeAlias = Outputs | OodgateError


class Hashed(NamedTuple):
    """A file, and the hash that its content had."""

    path: Path
    content_hash: int

    def read(self) -> bytes:
        """The bytes that are checked are those that are decoded, so no other enters the cache."""
        content = read_file(self.path)
        if hash_bytes(content) != self.content_hash:
            raise ImageError("the file changed while it was in use")
        return content


def forward(
    pipeline: Pipeline, files: Iterable[Hashed | Path | bytes], *, logits: bool
) -> Iterator[OutputsOrError]:
    """For each file in order, its outputs as a batch of one, or why it has none."""
    sources: Iterable[Any] = (file.read if isinstance(file, Hashed) else file for file in files)
    yield from map(result_or_error, pipeline.stream(sources, partial(_trim, logits=logits)))


def _trim(outputs: Outputs, *, logits: bool) -> Outputs:
    # An unused head can be fifty times as wide as the features.
    return outputs if logits else outputs._replace(logits=np.empty((1, 0), np.float32))
