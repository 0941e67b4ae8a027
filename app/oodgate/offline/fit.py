"""From a folder of class folders to a gate."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from oodgate.errors import DataError, OodgateError
from oodgate.gate.content import GateContent
from oodgate.gate.file import check_writable, write_gate
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import FitFigures, Metadata
from oodgate.offline import checks
from oodgate.offline.dataset import Dataset, read_dataset
from oodgate.offline.estimate import estimate
from oodgate.offline.features import extract
from oodgate.offline.own_head import candidate_orders, choose_order
from oodgate.offline.report import Report, class_findings, fit_findings, rank_files, skipped_files
from oodgate.options import DEFAULT_BACKBONE, DEFAULT_TPR, Crop, Device, Dtype
from oodgate.vision.pipeline import Pipeline
from oodgate.vision.probes import Probes
from oodgate.vision.selection import open_runtime

if TYPE_CHECKING:
    from oodgate.vision.resolve import ResolvedBackbone

PathLike: TypeAlias = str | os.PathLike[str]


@checks.as_data_error()
def fit(
    data: PathLike,
    output: PathLike | None = None,
    *,
    val: PathLike | None = None,
    tpr: float = DEFAULT_TPR,
    backbone: str = DEFAULT_BACKBONE,
    checkpoint: PathLike | None = None,
    labels: PathLike | None = None,
    unseen: bool = False,
    embed_backbone: bool = False,
    shrinkage: float | Literal["auto"] = "auto",
    image_size: int | None = None,
    crop: Crop | None = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    progress: bool = False,
) -> Report:
    """Fit a gate on `data` and, if `output` is given, write it there. See `oodgate fit --help`."""
    if shrinkage != "auto" and not (isinstance(shrinkage, int | float) and 0 <= shrinkage <= 1):
        raise OodgateError(f"shrinkage must be auto or a number from 0 to 1, not {shrinkage!r}")
    if crop not in (None, *get_args(Crop)) or not 16 <= (image_size or 16) <= 4096:
        raise OodgateError("crop must be center, squash or border, and image_size 16 to 4096")
    if output:
        check_writable(Path(output))
    train_set = read_dataset(Path(data))
    val_set = _read_validation(Path(val), train_set) if val else None
    names = train_set.folder_labels
    checks.require_enough_to_calibrate(val_set or train_set, tpr)
    checks.require_two_a_class(train_set, names)

    # Only now, so that bad data is refused before torch's slow import.
    from oodgate.vision.resolve import resolve_backbone

    resolved = resolve_backbone(
        backbone,
        checkpoint=Path(checkpoint) if checkpoint else None,
        image_size=image_size,
        crop=crop,
    )
    orders = candidate_orders(resolved, names, Path(labels) if labels else None)
    backbone_saw_train = bool(orders or resolved.custom) and not unseen
    if backbone_saw_train and not val_set:
        raise DataError(
            "the backbone may have been trained on these images, and would then reject most fresh "
            "ones: give images that it never saw with --val, or say that it saw none with --unseen"
        )
    pipeline, probes = start_backbone(resolved, device, dtype)
    train = extract(train_set, pipeline, logits=bool(orders), progress=progress)
    held_out = (
        extract(val_set, pipeline, logits=bool(orders), progress=progress) if val_set else None
    )
    # Again, now that unreadable files are out.
    checks.require_enough_to_calibrate(val_set or train_set, tpr)
    checks.require_two_a_class(train_set, names)
    guessed = not (labels or resolved.head_labels)
    head_order = choose_order(orders, train, guessed=guessed) if orders else None
    names, own_head = head_order or names, head_order is not None

    parts = estimate(
        train,
        held_out,
        names,
        shrinkage=None if shrinkage == "auto" else shrinkage,
        own_head=own_head,
        backbone_saw_train=backbone_saw_train,
    )
    spec = resolved.backbone.spec
    metadata = Metadata(
        labels=names,
        backbone=spec,
        preprocessing=resolved.backbone.preprocessing,
        detector=parts.detector_options,
        head=parts.head_options,
        calibration=parts.calibrating.figures(tpr, pipeline.runtime.dtype),
        fit=FitFigures(
            images_per_class=np.bincount(parts.out_of_fold.classes).tolist(),
            repeated_shots=parts.repeated_shots,
        ),
    )
    sealed = GateContent(
        metadata=metadata,
        detector=parts.detector,
        openmax=parts.openmax,
        head=parts.head,
        calibration=parts.calibrating.calibration_set(),
        fitted_hashes=train_set.hashes,
        probes=probes,
        weights=resolved.backbone.weights if embed_backbone or not spec.repository else None,
    ).seal()
    if output:
        write_gate(sealed, Path(output))

    findings = class_findings(sealed.info, parts.calibrating) + fit_findings(sealed.info, train_set)
    if resolved.custom and resolved.head_size and not own_head:
        reason = f"the backbone's {resolved.head_size} classes are not these {len(names)}"
        findings.append(("Head", f"{reason}, so a new head gives the labels"))
    skipped = skipped_files([train_set, val_set] if val_set else [train_set])
    return Report(
        Gate(sealed, pipeline), rank_files(train_set, parts.out_of_fold), skipped, findings
    )


def _read_validation(root: Path, train_set: Dataset) -> Dataset:
    val_set = read_dataset(root)
    checks.require_known_labels(val_set, train_set.labels)
    # Published splits often share a few files.
    val_set.skip(val_set.shared_with(train_set.hashes), "also among the fitted images")
    if not val_set.samples:
        raise DataError(f"every image in {root} is also fitted: give --val separate images")
    return val_set


def start_backbone(
    resolved: "ResolvedBackbone", device: Device, dtype: Dtype
) -> tuple[Pipeline, Probes]:
    """Record the probes with plain torch in float32, the reference for every other runtime."""
    from oodgate.vision.torch_runtime import TorchRuntime

    backbone, network = resolved.backbone, resolved.network
    probes = Probes.record(TorchRuntime(network, "cpu", "fp32"), backbone.preprocessing)
    runtime = open_runtime(backbone, probes, device=device, dtype=dtype, network=network)
    return Pipeline(runtime, backbone.preprocessing), probes
