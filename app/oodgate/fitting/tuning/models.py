"""The tuned models of a fit. They are cached, so that an unchanged refit needs no torch."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from rich.progress import Progress

from oodgate.backbone.cached import backbone_key, file_digest, library_versions
from oodgate.backbone.spec import Backbone
from oodgate.cache import CacheEntries, key_of
from oodgate.datasets.dataset import Sample
from oodgate.features.degraded import DEGRADED_KEY
from oodgate.features.forward import Hashed
from oodgate.fitting.tuning import recipe
from oodgate.images.decode import DECODER_VERSION
from oodgate.tensors import Tensors, with_prefix
from oodgate_detectors.stats.arrays import Ints

if TYPE_CHECKING:
    from oodgate.fitting.tuning.trainer import Trainer

# A change to any of these files may give other models.
SOURCES = (
    "fitting/tuning/recipe.py",
    "fitting/tuning/tail.py",
    "fitting/tuning/trainer.py",
    "backbone/changes.py",
    "backbone/class_token.py",
    "backbone/network.py",
)


@dataclass(eq=False)
class TunedModels:
    """Tunes one backbone on parts of `samples`, whose labels are the indices in `classes`.

    A model's features have a row for each sample, then for each one's degraded copy, then for each
    of the `outliers`.
    """

    backbone: Backbone
    samples: list[Sample]
    classes: Ints
    outliers: list[Sample]
    device: str
    half: bool
    bar: Progress

    def plan(self, sizes: list[int], runs: int) -> None:
        """Size the progress bar for models of these many images, of which `runs` give features."""
        training = sum(map(recipe.steps, sizes)) * recipe.BATCH * recipe.TRAINING_COST
        self._work = training + (1 + runs) * len(self._files) + len(self.samples)

    def features(self, rows: Ints) -> NDArray[np.float32]:
        """Return all features under a model that is tuned on the samples at `rows`."""
        return self._tuned(rows, changes=False, features=True)["features"]

    def final(self, *, features: bool) -> tuple[Tensors, NDArray[np.float32] | None]:
        """Tune on all samples, and return the changes and, if asked, the features."""
        found = self._tuned(np.arange(len(self.samples)), changes=True, features=features)
        return with_prefix("changes/", found), found.get("features")

    def _tuned(self, rows: Ints, *, changes: bool, features: bool) -> Tensors:
        key = key_of(
            backbone_key(self.backbone),
            [file_digest(Path(__file__).parents[2] / name) for name in SOURCES],
            [library_versions(), DECODER_VERSION, DEGRADED_KEY, self.device, self.half],
            [file.content_hash for file in self._files],
            [self.classes.tolist(), rows.tolist(), changes, features],
        )
        entries = CacheEntries("backbones", key)
        if found := entries.first():
            return found
        trainer, found = self._trainer, {}
        trainer.tune(rows, rows + len(self.samples), self.classes[rows], self._start[rows])
        if changes:
            found |= {f"changes/{name}": value for name, value in trainer.changes().items()}
        if features:
            found["features"] = trainer.features()
        with suppress(OSError):
            entries.write(found)
        return found

    @cached_property
    def _files(self) -> list[Hashed]:
        parts = (self.samples, False), (self.samples, True), (self.outliers, False)
        return [Hashed(s.path, s.content_hash, degraded) for part, degraded in parts for s in part]

    @cached_property
    def _trainer(self) -> "Trainer":
        from oodgate.fitting.tuning.trainer import Trainer

        advance = partial(
            self.bar.advance, self.bar.add_task("Tuning the backbone", total=self._work)
        )
        trainer = Trainer(self.backbone, self._files, self.device, advance, half=self.half)
        self._start = trainer.features(np.arange(len(self.samples)))
        return trainer
