"""What a runtime is: uint8 batches in, float32 features and logits out."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from oodgate.options import Device, NumberType

if TYPE_CHECKING:
    from oodgate.images.decode import Pixels


class Outputs(NamedTuple):
    """Features (n, d) and the logits of the backbone's own head (n, head size)."""

    features: NDArray[np.float32]
    logits: NDArray[np.float32]


class ImageOutputs(NamedTuple):
    """What a gate needs of some images: the backbone's outputs, and the tones of their pixels."""

    features: NDArray[np.float32]
    logits: NDArray[np.float32]
    tones: NDArray[np.float32]

    def at(self, rows: slice | NDArray[np.int64]) -> "ImageOutputs":
        return ImageOutputs(*(part[rows] for part in self))


class Runtime(Protocol):
    """Up to `lanes` threads may call `run` at once, each with up to `max_batch` images."""

    name: str
    dtype: NumberType
    lanes: int
    max_batch: int

    def run(self, pixels: "Pixels") -> Outputs: ...


def device_of(runtime: Runtime) -> Device:
    return "cuda" if runtime.name.endswith("cuda") else "cpu"
