"""The backbone's outputs for many images, each computed once."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from oodgate.backbone.spec import Backbone
from oodgate.datasets.dataset import MOST_UNREADABLE_SHARE, Dataset, Sample
from oodgate.datasets.hashing import hash_bytes
from oodgate.errors import BackboneError, DataError, ImageError, OodgateError
from oodgate.features.cluster import Cluster
from oodgate.features.degraded import DEGRADED_KEY
from oodgate.features.feature_cache import FeatureCache
from oodgate.features.forward import FileOutputs, Hashed, OutputsOrError, forward
from oodgate.features.mapped import MappedRows, take_rows
from oodgate.features.sketch import Sketches
from oodgate.options import argument
from oodgate.runtime.interface import ImageOutputs
from oodgate.runtime.pipeline import Pipeline
from oodgate_detectors.stats.arrays import Ints

MOST_ENTRY_BYTES = 16 * 2**20
# New rows are saved after this share of the time so far, which is what a kill can lose.
UNSAVED_SHARE, LEAST_SECONDS, MOST_SECONDS = 0.05, 0.5, 60


@dataclass(frozen=True, eq=False)
class ImageFeatures:
    """A dataset, and one row of `outputs` for each of its samples. They may be mapped from disk."""

    dataset: Dataset
    outputs: ImageOutputs
    sketches: Sketches

    def subset(self, rows: Ints) -> "ImageFeatures":
        outputs = ImageOutputs(*(take_rows(part, rows) for part in self.outputs))
        return ImageFeatures(self.dataset.subset(rows), outputs, self.sketches[rows])

    def without(self, unwanted: NDArray[np.bool_], reason: str) -> "ImageFeatures":
        """Move some images to the dataset's `skipped`, and return the rest."""
        if not unwanted.any():
            return self
        rest = replace(self.subset(np.flatnonzero(~unwanted)), dataset=self.dataset)
        self.dataset.skip(list(compress(self.dataset.samples, unwanted)), reason)
        return rest


class Extractor:
    """Computes a backbone's outputs for many images, or takes them from the cache.

    The logits of the backbone's own head are kept only on request. Otherwise they have no columns.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        backbone: Backbone,
        *,
        progress: bool = False,
        ray: str | None = None,
    ) -> None:
        self.pipeline = pipeline
        self._progress = progress
        self._cache = FeatureCache(backbone, pipeline.runtime)
        self._forward = partial(forward, pipeline)
        if ray is not None:
            self._forward = partial(Cluster(ray, pipeline, backbone).forward)

    def extract(self, dataset: Dataset, *, logits: bool, degraded: bool = False) -> ImageFeatures:
        """Return the dataset's outputs. Unreadable files move to its `skipped`, if they are few."""
        samples, unreadable = dataset.samples, defaultdict[str, list[Sample]](list)

        def compute(places: Ints) -> Iterator[FileOutputs | None]:
            missing = [samples[place] for place in places]
            files = [Hashed(sample.path, sample.content_hash, degraded) for sample in missing]
            outcomes = self._forward(files, logits=logits)
            cached = len(samples) - len(missing)
            title = f"Reading {'degraded copies' if degraded else 'images'}"
            title += f" ({cached} cached)" if cached else ""
            task = bar.add_task(title, total=len(samples), completed=cached)
            for outcome, sample in zip(outcomes, missing, strict=True):
                bar.advance(task)
                if isinstance(outcome, ImageError):
                    unreadable[str(outcome)].append(sample)
                    yield None
                else:
                    yield _checked(outcome, str(sample.path))

        with progress_bar(shown=self._progress) as bar:
            outputs = self._collect(
                dataset.hashes ^ np.uint64(DEGRADED_KEY * degraded), compute, logits=logits
            )
        failed = sum(map(len, unreadable.values()))
        if outputs is None or failed > max(1, MOST_UNREADABLE_SHARE * len(samples)):
            reason, (first, *_) = next(iter(unreadable.items()))
            raise DataError(
                f"{failed} of the {len(samples)} images in {dataset.root} are unreadable, "
                f"such as {first.path}: {reason}"
            )
        for reason, bad in unreadable.items():
            dataset.skip(bad, reason)
        return ImageFeatures(dataset, outputs.outputs, outputs.sketches)

    def run(self, files: Iterable[bytes], *, logits: bool) -> FileOutputs:
        """Return the outputs of a few files that were made in memory, never using a cluster."""
        contents = list(files)
        hashes, firsts, rows = np.unique(
            np.array([hash_bytes(content) for content in contents], np.uint64),
            return_index=True,
            return_inverse=True,
        )

        def compute(places: Ints) -> Iterator[FileOutputs]:
            missing = (contents[first] for first in firsts[places])
            for outcome in forward(self.pipeline, missing, logits=logits):
                yield _checked(outcome, "a synthetic image")

        if (outputs := self._collect(hashes, compute, logits=logits)) is None:
            raise DataError("there are no images to run")
        return FileOutputs(*(part[rows] for part in outputs))

    def _collect(
        self,
        hashes: NDArray[np.uint64],
        compute: Callable[[Ints], Iterator[FileOutputs | None]],
        *,
        logits: bool,
    ) -> FileOutputs | None:
        """Return all readable images' outputs in order, calling `compute` for uncached ones."""
        filled = np.zeros(len(hashes), bool)
        tables: list[MappedRows] = []

        def put(places: Ints, outputs: FileOutputs) -> None:
            if not tables:
                tables.extend(MappedRows(len(hashes), part.shape[1]) for part in outputs)
            for table, part in zip(tables, outputs, strict=True):
                table.put(places, part)
            filled[places] = True

        for places, outputs in self._cache.find(hashes, logits=logits):
            put(places, outputs)
        missing = np.flatnonzero(~filled)
        for places, outputs in _bundled(zip(missing, compute(missing), strict=True)):
            self._cache.add(hashes[places], outputs)
            put(places, outputs)
        kept = np.flatnonzero(filled)
        return FileOutputs(*(table.finish(kept) for table in tables)) if tables else None


def progress_bar(*, shown: bool, counted: bool = True) -> Progress:
    columns = (*Progress.get_default_columns(), *[MofNCompleteColumn()] * counted)
    return Progress(*columns, console=Console(stderr=True), disable=not shown)


def _checked(outcome: OutputsOrError, name: str) -> FileOutputs:
    if isinstance(outcome, BackboneError):
        raise BackboneError(f"{name}: {outcome}") from outcome
    if isinstance(outcome, OodgateError):
        raise outcome
    if not (np.isfinite(outcome.features).all() and outcome.features.any()):
        raise BackboneError(
            f"{name}: its features are zero or not finite: try {argument('dtype', 'fp32')}"
        )
    return outcome


def _bundled(rows: Iterable[tuple[int, FileOutputs | None]]) -> Iterator[tuple[Ints, FileOutputs]]:
    """Join single rows into entries for the cache."""
    held: dict[int, FileOutputs] = {}

    def bundle() -> tuple[Ints, FileOutputs]:
        parts = zip(*held.values(), strict=True)
        return np.array(list(held)), FileOutputs(*map(np.concatenate, parts))

    started = saved = time.monotonic()
    for place, row in rows:
        if row is None:
            continue
        held[place], now = row, time.monotonic()
        patience = min(max(LEAST_SECONDS, UNSAVED_SHARE * (now - started)), MOST_SECONDS)
        size = len(held) * sum(part.nbytes for part in row)
        if now - saved > patience or size >= MOST_ENTRY_BYTES:
            yield bundle()
            held.clear()
            saved = now
    if held:
        yield bundle()
