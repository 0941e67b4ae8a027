"""Converted models on disk, so that later starts need neither torch nor the original weights."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import openvino as ov

from oodgate import cache
from oodgate.backbone.spec import Backbone
from oodgate.errors import first_line
from oodgate.files import replacing
from oodgate.runtime.openvino_runtime import core

logger = logging.getLogger(__name__)

# Raise this whenever `Network` or the conversion changes what a converted model computes.
GRAPH_VERSION = 2


class CachedModel:
    """A backbone's entry: OpenVINO's graph and weights, and a checksum of both."""

    def __init__(self, backbone: Backbone) -> None:
        identity = [
            f"{GRAPH_VERSION} {ov.__version__}",
            backbone.spec.model_dump_json(exclude={"name", "repository"}),
            backbone.preprocessing.model_dump_json(include={"width", "height", "mean", "std"}),
        ]
        key = hashlib.sha256("\n".join(identity).encode()).hexdigest()[:32]
        self._graph = cache.root() / "models" / f"{key}.xml"
        self._weights = self._graph.with_suffix(".bin")
        self._checksum = self._graph.with_suffix(".sha256")

    def load(self) -> Any | None:
        """The model, unless it is missing or damaged. OpenVINO itself would not notice damage."""
        try:
            if self._checksum.read_bytes() == _checksum(self._graph, self._weights):
                return core().read_model(self._graph, self._weights)
        except (OSError, RuntimeError) as error:
            logger.debug("No usable converted model: %s", error)
        return None

    def store(self, model: Any) -> None:
        try:
            with (
                replacing(self._checksum) as checksum,
                replacing(self._graph) as graph,
                replacing(self._weights) as weights,
            ):
                ov.serialize(model, graph, weights)
                checksum.write_bytes(_checksum(graph, weights))
        except (OSError, RuntimeError) as error:
            logger.warning(
                "Cannot cache the converted model (%s), so every start converts it again: "
                "set OODGATE_CACHE_DIR to a writable folder",
                first_line(error),
            )


def _checksum(*paths: Path) -> bytes:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return " ".join(digests).encode()
