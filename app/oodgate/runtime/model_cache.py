"""Converted models on disk, so that later starts need neither torch nor the original weights."""

import logging
from typing import Any

import openvino as ov

from oodgate import cache
from oodgate.backbone.spec import Backbone
from oodgate.errors import first_line
from oodgate.runtime.openvino_runtime import model_from_tensors, model_to_tensors

logger = logging.getLogger(__name__)

# Raise this whenever `Network` or the conversion changes what a converted model computes.
GRAPH_VERSION = 2


def load_model(backbone: Backbone) -> Any | None:
    """Return the backbone's converted model, or None if it is missing or damaged."""
    tensors = _entries(backbone).first()
    return model_from_tensors(tensors) if tensors else None


def store_model(backbone: Backbone, model: Any) -> None:
    try:
        # A container may have no writable folder but the cache.
        cache.root().mkdir(parents=True, exist_ok=True)
        entries = _entries(backbone)
        # An earlier entry has failed its probe images, or it would have been used.
        for entry in entries.entries():
            entry.unlink(missing_ok=True)
        entries.write(model_to_tensors(model, cache.root()))
    except (OSError, RuntimeError) as error:
        logger.warning(
            "Cannot cache the converted model (%s), so every start converts it again: "
            "set OODGATE_CACHE_DIR to a writable folder",
            first_line(error),
        )


def _entries(backbone: Backbone) -> cache.CacheEntries:
    key = cache.key_of(
        GRAPH_VERSION,
        ov.__version__,
        backbone.spec.model_dump(mode="json", exclude={"name", "repository"}),
        backbone.preprocessing.model_dump(mode="json", include={"width", "height", "mean", "std"}),
    )
    # Each tuned gate adds a model, so those have to give way when room is short.
    return cache.CacheEntries("backbones" if backbone.changes else "models", key)
