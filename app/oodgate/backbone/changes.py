"""The changes that tuning makes to a backbone's weights, packed into 8 bits a weight."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodgate.backbone.spec import Backbone
from oodgate.tensors import Tensors, digest, with_prefix

STEPS, SCALES = "steps/", "scales/"


def pack(differences: Tensors) -> Tensors:
    """Round each difference to a whole number of steps, where its largest entry is 127 steps."""
    packed: Tensors = {}
    for name, difference in differences.items():
        # The backbone's own head takes no part in tuning, and so does not change.
        if scale := np.float32(np.abs(difference).max() / 127):
            packed[STEPS + name] = np.rint(difference / scale).astype(np.int8)
            packed[SCALES + name] = np.array([scale])
    return packed


def unpack(changes: Tensors) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each changed parameter's name, and what is to be added to it."""
    for name, steps in with_prefix(STEPS, changes).items():
        yield name, steps * changes[SCALES + name]


def with_changes(backbone: Backbone, changes: Tensors) -> Backbone:
    spec = backbone.spec.model_copy(update={"tuning_digest": digest(changes)})
    return replace(backbone, spec=spec, changes=changes)
