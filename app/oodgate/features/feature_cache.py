"""Features on disk, found by an image's content and by all else that shapes them."""

import logging
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from oodgate.backbone.cached import backbone_key, library_versions
from oodgate.backbone.spec import Backbone
from oodgate.cache import CacheEntries, key_of
from oodgate.features.forward import FileOutputs
from oodgate.images.decode import DECODER_VERSION
from oodgate.runtime.interface import Runtime
from oodgate.runtime.model_cache import GRAPH_VERSION
from oodgate.tensors import Tensors
from oodgate_detectors.stats.arrays import Ints

logger = logging.getLogger(__name__)


def computation(runtime: Runtime) -> dict[str, str]:
    """Describe what shapes a feature, apart from the image and the backbone."""
    return {
        "runtime": runtime.name,
        "dtype": runtime.dtype,
        "oodgate's decoder": str(DECODER_VERSION),
        "oodgate's graph": str(GRAPH_VERSION),
        **library_versions(),
    }


class FeatureCache:
    """One backbone's cached outputs. Each entry holds those of many images, with their hashes."""

    def __init__(self, backbone: Backbone, runtime: Runtime) -> None:
        self._entries = CacheEntries(
            "features", key_of(backbone_key(backbone), computation(runtime), FileOutputs._fields)
        )
        self._writable = True

    def find(
        self, hashes: NDArray[np.uint64], *, logits: bool
    ) -> Iterator[tuple[Ints, FileOutputs]]:
        """Yield the places in `hashes` that are cached, once each, with their outputs."""
        order = np.argsort(hashes)
        ranked, wanted = hashes[order], np.ones(len(hashes), bool)

        def match(held: NDArray[np.uint64]) -> tuple[Ints, Ints]:
            places = order[ranked.searchsorted(held) % len(hashes)]
            rows = np.flatnonzero((hashes[places] == held) & wanted[places])
            return rows, places[rows]

        for entry in self._entries.entries():
            try:
                # Unchecked, so this only decides whether the entry is worth reading.
                with safe_open(entry, "numpy") as file:
                    names, held = file.keys(), file.get_tensor("hashes")
                useful = len(match(held)[0]) and (not logits or "logits" in names)
            except OSError:
                continue
            except (SafetensorError, TypeError, ValueError):
                self._entries.discard(entry)
                continue
            if useful and (tensors := self._entries.read(entry)):
                rows, places = match(tensors["hashes"])
                wanted[places] = False
                # A slice copies nothing, and most entries are wanted whole.
                taken = slice(None) if len(rows) == len(tensors["hashes"]) else rows
                features = tensors["features"][taken]
                kept = tensors["logits"][taken] if logits else features[:, :0]
                yield places, FileOutputs(features, kept, tensors["sketches"][taken])

    def add(self, hashes: NDArray[np.uint64], outputs: FileOutputs) -> None:
        tensors: Tensors = {
            "hashes": hashes,
            "features": outputs.features,
            "sketches": outputs.sketches,
        }
        if outputs.logits.size:
            tensors["logits"] = outputs.logits
        try:
            self._entries.write(tensors)
        except OSError as error:
            if self._writable:
                logger.warning(
                    "Cannot cache features (%s), so the next run computes them again: "
                    "set OODGATE_CACHE_DIR to a writable folder with room",
                    error.strerror,
                )
            self._writable = False
