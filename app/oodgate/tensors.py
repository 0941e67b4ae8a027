"""Named arrays, as safetensors stores them."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Tensors: TypeAlias = dict[str, NDArray[Any]]


def digest(tensors: Tensors, texts: Mapping[str, str] | None = None) -> str:
    """Return a SHA-256 of the content that depends on neither its order nor its file's format."""
    names = sorted(tensors)
    layout = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    hasher = hashlib.sha256(json.dumps([sorted((texts or {}).items()), layout]).encode())
    for name in names:
        hasher.update(np.ascontiguousarray(tensors[name]).data)
    return hasher.hexdigest()


def with_prefix(prefix: str, tensors: Tensors) -> Tensors:
    """Return the tensors whose names start with `prefix`, named without it."""
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
