"""Running a dataset through the backbone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from oodgate.errors import BackboneError, DataError, ImageError
from oodgate.offline.dataset import Dataset
from oodgate.vision.backbone import Backbone
from oodgate.vision.pipeline import Pipeline
from oodgate.vision.runtime import Outputs
from oodgate_detectors.arrays import Ints

MOST_UNREADABLE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Extracted:
    """One row of `outputs` for each of the dataset's samples."""

    dataset: Dataset
    outputs: Outputs

    def classes(self, labels: Sequence[str]) -> Ints:
        index = {label: number for number, label in enumerate(labels)}
        return np.array([index[sample.label] for sample in self.dataset.samples], dtype=np.int64)


class Extractor:
    """Gives the outputs of one backbone on one runtime."""

    def __init__(
        self,
        pipeline: Pipeline,
        backbone: Backbone,
        *,
        progress: bool = False,
        ray: str | None = None,
    ) -> None:
        self.pipeline = pipeline
        self._backbone, self._progress, self._ray = backbone, progress, ray

    def extract(self, dataset: Dataset, *, logits: bool) -> Extracted:
        return extract(dataset, self.pipeline, logits=logits, progress=self._progress)

    def run(self, files: Iterable[bytes], *, logits: bool) -> Outputs:
        rows = [future.result() for future in self.pipeline.stream(files, lambda row: row)]
        outputs = Outputs(*map(np.concatenate, zip(*rows, strict=True)))
        return outputs if logits else outputs._replace(logits=outputs.logits[:, :0])


def extract(dataset: Dataset, pipeline: Pipeline, *, logits: bool, progress: bool) -> Extracted:
    """Unreadable files move to the dataset's `skipped`, unless there are many."""

    def keep(outputs: Outputs) -> Outputs:
        if not (np.isfinite(outputs.features).all() and outputs.features.any()):
            raise BackboneError("its features are zero or not finite: try --dtype fp32")
        # An unused head can be fifty times as wide as the features.
        return outputs if logits else outputs._replace(logits=np.empty((1, 0), np.float32))

    samples = dataset.samples
    rows, unreadable = [], defaultdict(list)
    futures = pipeline.stream((sample.path for sample in samples), keep)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), disable=not progress) as bar:
        tracked = bar.track(futures, len(samples), description="Reading images")
        for future, sample in zip(tracked, samples, strict=True):
            try:
                rows.append(future.result())
            except ImageError as error:
                unreadable[str(error)].append(sample)
            except BackboneError as error:
                raise BackboneError(f"{sample.path}: {error}") from error
    failed = len(samples) - len(rows)
    if not rows or failed > max(1, MOST_UNREADABLE_SHARE * len(samples)):
        reason, (first, *_) = next(iter(unreadable.items()))
        raise DataError(
            f"{failed} of the {len(samples)} images in {dataset.root} are unreadable, "
            f"such as {first.path}: {reason}"
        )
    for reason, bad in unreadable.items():
        dataset.skip(bad, reason)
    return Extracted(dataset, Outputs(*map(np.concatenate, zip(*rows, strict=True))))
