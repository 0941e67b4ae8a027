"""From a gate and sets of images to an evaluation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oodgate.datasets import checks
from oodgate.datasets.dataset import Dataset, read_dataset
from oodgate.errors import DataError, OodgateError
from oodgate.evaluation.compare import rivals
from oodgate.evaluation.degrade import degraded_figures
from oodgate.evaluation.figures import DetectorResult, Evaluation, Figure, Setting
from oodgate.evaluation.scored import Scored
from oodgate.features.extractor import Extractor
from oodgate.features.synthetic import run_unit_tests
from oodgate.fitting.report import skipped_files
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.content import GateContent
from oodgate.gate.file import read_gate
from oodgate.gate.gate import Gate, open_pipeline
from oodgate.options import Device, Dtype
from oodgate.terminal import printable

OTHER_TPRS = (0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Sources:
    """`outliers` are for the learned detectors of the comparison that `train` asks for."""

    known: Path
    unknown: Sequence[Path]
    train: Path | None
    outliers: Path | None
    root: Path | None


@dataclass(frozen=True, eq=False)
class Evaluated:
    gate: Gate
    figures: Evaluation
    known: Scored
    unknown: list[Scored]


@checks.as_data_error()
def evaluate(
    path: Path, sources: Sources, *, device: Device, dtype: Dtype, ray: str | None
) -> Evaluated:
    sealed = read_gate(path)
    content, info = sealed.content, sealed.info
    known_set, unknown_sets, train_set, outlier_set = _read(sources, content)
    gate = Gate(sealed, open_pipeline(content, device, dtype))
    extractor = Extractor(gate.pipeline, content.backbone, progress=True, ray=ray)
    own_head = content.judge.head is None

    def scored(dataset: Dataset) -> Scored:
        images = extractor.extract(dataset, logits=own_head)
        name = printable(str(dataset.root))
        return Scored(name, images, *content.judge.assess(images.outputs), gate.thresholds)

    known, unknown = scored(known_set), list(map(scored, unknown_sets))
    comparison: list[DetectorResult] = []
    if train_set:
        train = extractor.extract(train_set, logits=own_head)
        checks.require_two_a_class(train_set, info.labels)
        material = TrainingSet(
            info.labels,
            train,
            own_head=own_head,
            outliers=extractor.extract(outlier_set, logits=own_head) if outlier_set else None,
            synthetic=run_unit_tests(train, extractor, info.preprocessing, logits=own_head)[1],
        )
        shrinkage = info.detector.shrinkage if info.detector.shrinkage_given else None
        head = material.head_weights(content.backbone)
        training = material.training(shrinkage, head, needs_threshold=False)
        found = rivals(info, material, training, known, unknown)
        comparison = sorted(found, key=lambda rival: rival.mean_fpr95)
    skipped = skipped_files(list(filter(None, [known_set, *unknown_sets, train_set, outlier_set])))
    figures = Evaluation(
        gate=info.gate,
        detector=info.detector.name,
        target_tpr=info.calibration.tpr,
        thresholds=dict(zip(info.labels, gate.thresholds.tolist(), strict=True)),
        known=known.as_known(info.labels),
        degraded=degraded_figures(gate, known, extractor),
        unknown=[each.as_unknown(known.scores) for each in unknown],
        settings=list(_settings(gate, [known, *unknown])),
        comparison=comparison,
        skipped={why: [printable(str(p)) for p in paths] for why, paths in skipped.items()},
    )
    return Evaluated(gate, figures, known, unknown)


def _settings(gate: Gate, sets: Sequence[Scored]) -> Iterator[Setting]:
    for target in sorted({*OTHER_TPRS, gate.info.calibration.tpr}):
        try:
            thresholds = gate.scorer.thresholds(target)
        except OodgateError:  # Too high for the number of calibration images.
            return
        tpr, *fpr = (Figure.share_of(replace(s, thresholds=thresholds).accepted) for s in sets)
        yield Setting(target_tpr=target, tpr=tpr, fpr=fpr)


def _read(
    sources: Sources, content: GateContent
) -> tuple[Dataset, list[Dataset], Dataset | None, Dataset | None]:
    """Every set, with nothing in it that would flatter a figure."""
    if sources.train and not sources.unknown:
        raise DataError("detectors are compared on unknown images: add --unknown")
    if sources.outliers and not sources.train:
        raise DataError("--outliers trains the learned detectors of --compare: add that")
    labels, root = content.metadata.labels, sources.root
    known = read_dataset(sources.known, root=root, split="test")
    unknown = [read_dataset(it, root=root, split="test", labelled=False) for it in sources.unknown]
    train = read_dataset(sources.train, root=root) if sources.train else None
    outliers = (
        read_dataset(sources.outliers, root=root, labelled=False) if sources.outliers else None
    )
    for dataset in filter(None, (known, train)):
        dataset.relabel(labels)
        checks.require_known_labels(dataset, labels)
    if train:
        checks.require_two_a_class(train, labels)
    if train and outliers:
        checks.leave_out_shared(outliers, train.hashes, "among the known images of --compare")
    compared = [dataset.hashes for dataset in (train, outliers) if dataset]
    for dataset in (known, *unknown):
        checks.leave_out_shared(dataset, content.fitted_hashes, "among the gate's fitted images")
        checks.leave_out_shared(dataset, content.calibration.hashes, "behind the gate's threshold")
        if compared:
            checks.leave_out_shared(dataset, np.concatenate(compared), "fitted by --compare")
    for dataset in unknown:
        checks.leave_out_shared(dataset, known.hashes, "among the known images")
    return known, unknown, train, outliers
