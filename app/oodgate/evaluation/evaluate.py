"""Measuring a gate on sets of known and unknown images."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oodgate.datasets import checks
from oodgate.datasets.dataset import Dataset, read_dataset
from oodgate.errors import DataError, OodgateError
from oodgate.evaluation.compare import compare_detectors
from oodgate.evaluation.degrade import degraded_figures
from oodgate.evaluation.differences import file_differences
from oodgate.evaluation.figures import DetectorResult, Evaluation, Figure, Setting
from oodgate.evaluation.html_report import check_destination, write_report
from oodgate.evaluation.measure import known_set, unknown_set
from oodgate.features.extractor import Extractor, ImageFeatures
from oodgate.features.screening import signatures_of, without_copies
from oodgate.files import optional_path
from oodgate.fitting.calibrate import without_fitted_copies
from oodgate.fitting.report import skipped_files
from oodgate.fitting.scored_images import ScoredImages
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.content import GateContent, SealedGate
from oodgate.gate.gate import Gate, as_sealed
from oodgate.options import Device, Dtype, FilePath, argument
from oodgate.terminal import printable

OTHER_TPRS = (0.8, 0.9, 0.95, 0.99)


class _Datasets(NamedTuple):
    known: Dataset
    unknown: list[Dataset]
    train: Dataset | None
    outliers: Dataset | None


@checks.as_data_error()
def evaluate(
    gate: Gate | FilePath,
    known: FilePath,
    unknown: FilePath | Iterable[FilePath] = (),
    *,
    compare: FilePath | None = None,
    outliers: FilePath | None = None,
    root: FilePath | None = None,
    report: FilePath | None = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    ray: str | None = None,
    progress: bool = False,
) -> Evaluation:
    """Measure what a gate accepts and rejects, and how well it labels.

    Args:
        gate: A gate file, or a loaded gate.
        known: Labelled images of the gate's classes that it has not seen.
        unknown: One or more sets of images that it should reject.
        compare: Labelled images on which to fit every detector, in order to compare them.
        outliers: Examples of unknown images, for the compared detectors that learn from them.
        root: The folder at which the paths in tables and lists start, if not their own.
        report: An HTML file to write, with charts and the worst mistakes.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        dtype: The number type to compute in. `auto` takes the fastest that keeps the TPR.
        ray: The address of a Ray cluster on which to read the images.
        progress: Whether to show progress bars on stderr.
    """
    if report:
        check_destination(Path(report))
    sealed = as_sealed(gate)
    content, info = sealed.content, sealed.info
    sources = [unknown] if isinstance(unknown, str | os.PathLike) else unknown
    others = map(optional_path, (compare, outliers, root))
    sets = _read(content, Path(known), list(map(Path, sources)), *others)
    with Gate.start(sealed, device, dtype) as started:
        extractor = Extractor(started.pipeline, content.backbone, progress=progress, ray=ray)
        own_head = content.scorer.head is None
        images = [extractor.extract(each, logits=own_head) for each in (sets.known, *sets.unknown)]
        images[0] = without_fitted_copies(images[0], content)
        if train := sets.train and extractor.extract(sets.train, logits=own_head):
            checks.require_two_a_class(train.dataset, info.labels)
            images[0] = without_copies(images[0], info.labels, *signatures_of(train, info.labels))
        familiar, *strange = (ScoredImages.of(each, started.scorer) for each in images)
        comparison = _comparison(sealed, train, sets.outliers, extractor, images) if train else []
        degraded = degraded_figures(started, familiar, extractor)
    skipped = skipped_files(list(filter(None, [sets.known, *sets.unknown, *sets[2:]])))
    thresholds = started.thresholds.own
    figures = Evaluation(
        gate=info.gate,
        detector=info.detector.name,
        target_tpr=info.calibration.tpr,
        thresholds=dict(zip(info.labels, thresholds.tolist(), strict=True)),
        known=known_set(started, familiar),
        degraded=degraded,
        unknown=[unknown_set(each, familiar.scores, thresholds, by_class=True) for each in strange],
        settings=list(_settings(started, [familiar, *strange])),
        comparison=comparison,
        differences=list(file_differences(sets.known, sets.unknown)),
        skipped={why: [printable(str(p)) for p in paths] for why, paths in skipped.items()},
    )
    if report:
        write_report(Path(report), started, figures, familiar, strange)
    return figures


def _comparison(
    sealed: SealedGate,
    train: ImageFeatures,
    outliers: Dataset | None,
    extractor: Extractor,
    images: list[ImageFeatures],
) -> list[DetectorResult]:
    """Fit every detector, and measure it on `images`: the known set, then the unknown ones."""
    info, own_head = sealed.info, sealed.content.scorer.head is None
    training_set = TrainingSet(
        info.labels,
        train,
        own_head=own_head,
        outliers=extractor.extract(outliers, logits=own_head) if outliers else None,
    )
    shrinkage = info.detector.shrinkage if info.detector.shrinkage_given else None
    head = training_set.head_weights(sealed.content.backbone)
    training = training_set.training(shrinkage, head, needs_threshold=False)
    widened = training_set.with_degraded_copies(training, extractor)
    results = compare_detectors(info, training_set, widened, training, images[0], images[1:])
    return sorted(results, key=lambda result: result.rank(info.calibration.tpr))


def _settings(gate: Gate, sets: Sequence[ScoredImages]) -> Iterator[Setting]:
    for target in sorted({*OTHER_TPRS, gate.info.calibration.tpr}):
        try:
            thresholds = gate.thresholds.at(target)
        except OodgateError:  # Too high for the number of calibration images.
            return
        tpr, *fpr = (Figure.share_of(scored.accepted(thresholds)) for scored in sets)
        yield Setting(target_tpr=target, tpr=tpr, fpr=fpr)


def _read(
    content: GateContent,
    known_path: Path,
    unknown_paths: list[Path],
    compare: Path | None = None,
    examples: Path | None = None,
    root: Path | None = None,
) -> _Datasets:
    """Read every set, and leave out any image that would flatter a figure."""
    if compare and not unknown_paths:
        raise DataError(f"detectors are compared on unknown images: add {argument('unknown')}")
    if examples and not compare:
        raise DataError(
            f"{argument('outliers')} trains the learned detectors of {argument('compare')}: add "
            "that"
        )
    labels = content.metadata.labels
    known = read_dataset(known_path, root=root, split="test")
    unknown = [read_dataset(it, root=root, split="test", labelled=False) for it in unknown_paths]
    train = read_dataset(compare, root=root) if compare else None
    outliers = read_dataset(examples, root=root, labelled=False) if examples else None
    for dataset in filter(None, (known, train)):
        dataset.relabel(labels)
        checks.require_known_labels(dataset, labels)
    if train:
        checks.require_two_a_class(train, labels)
    if train and outliers:
        checks.leave_out_shared(
            outliers, train.hashes, f"among the known images of {argument('compare')}"
        )
    compared = [dataset.hashes for dataset in (train, outliers) if dataset]
    for dataset in (known, *unknown):
        checks.leave_out_shared(dataset, content.fitted_hashes, "among the gate's fitted images")
        checks.leave_out_shared(
            dataset, content.calibration_set.hashes, "behind the gate's threshold"
        )
        if compared:
            checks.leave_out_shared(
                dataset, np.concatenate(compared), f"fitted by {argument('compare')}"
            )
    for dataset in unknown:
        checks.leave_out_shared(dataset, known.hashes, "among the known images")
    return _Datasets(known, unknown, train, outliers)
