"""From labelled images to a gate."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from oodgate.backbone.lookup import find_backbone
from oodgate.datasets import checks
from oodgate.errors import DataError, OodgateError
from oodgate.features.extractor import Extractor
from oodgate.features.synthetic import run_unit_tests
from oodgate.fitting.detector_choice import DetectorChoice
from oodgate.fitting.estimate import estimate
from oodgate.fitting.fast import faster_backbone
from oodgate.fitting.fast_cost import cost_findings
from oodgate.fitting.findings import near_findings, outlier_findings, synthetic_finding
from oodgate.fitting.fit_data import FitData
from oodgate.fitting.own_head import candidate_orders, choose_order
from oodgate.fitting.report import Report, class_findings, fit_findings, rank_files, skipped_files
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.content import GateContent
from oodgate.gate.file import check_writable, write_gate
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import FitFigures, Metadata
from oodgate.images.white_level import choose_white_level
from oodgate.options import DEFAULT_BACKBONE, DEFAULT_TPR, Crop, Device, Dtype
from oodgate_detectors.methods.learned import Learned

PathLike: TypeAlias = str | os.PathLike[str]

# Independent images have some near copies too: up to 12% in the sets measured.
REPEATED_SHARE = 0.25


@checks.as_data_error()
def fit(
    data: PathLike,
    output: PathLike | None = None,
    *,
    val: PathLike | None = None,
    outliers: PathLike | None = None,
    root: PathLike | None = None,
    tpr: float = DEFAULT_TPR,
    per_class: bool = False,
    backbone: str = DEFAULT_BACKBONE,
    checkpoint: PathLike | None = None,
    labels: PathLike | None = None,
    unseen: bool = False,
    embed_backbone: bool = False,
    detector: str | None = None,
    options: Mapping[str, Any] | None = None,
    shrinkage: float | Literal["auto"] = "auto",
    image_size: int | None = None,
    crop: Crop | None = None,
    fast: bool = False,
    device: Device = "auto",
    dtype: Dtype = "auto",
    ray: str | None = None,
    progress: bool = False,
) -> Report:
    """Fit a gate on `data` and, if `output` is given, write it there. See `oodgate fit --help`."""
    recipe = DetectorChoice.checked(detector, options or {}, shrinkage, outliers=bool(outliers))
    if crop not in (None, *get_args(Crop)) or not 16 <= (image_size or 16) <= 4096:
        raise OodgateError("crop must be center, squash or border, and image_size 16 to 4096")
    if output:
        check_writable(Path(output))
    files = FitData.read(Path(data), _path(val), _path(outliers), _path(root), tpr)
    files.require_enough(tpr)

    plain = find_backbone(
        backbone,
        checkpoint=_path(checkpoint),
        image_size=image_size,
        crop=crop,
        white_level=choose_white_level(sample.path for sample in files.train.samples),
    )
    orders = candidate_orders(plain, files.train.folder_labels, _path(labels))
    backbone_saw_train = bool(orders or plain.custom) and not unseen
    if backbone_saw_train and not files.val:
        raise DataError(
            "the backbone may have been trained on these images, and would then reject most fresh "
            "ones: give images that it never saw with --val, or say that it saw none with --unseen"
        )
    if orders and dtype == "auto" and not fast:
        # Half precision would change the label of an image that lies near a boundary.
        dtype = "fp32"
    found = faster_backbone(plain, files.train, device, dtype, fast=fast, resize=not image_size)
    pipeline, probes = found.start(device, dtype)
    spec, preprocessing = found.backbone.spec, found.backbone.preprocessing
    extractor = Extractor(pipeline, found.backbone, progress=progress, ray=ray)
    train = extractor.extract(files.train, logits=bool(orders))
    guessed = not (labels or found.head_labels)
    head_order = choose_order(orders, train, guessed=guessed) if orders else None
    own_head = head_order is not None
    synthetic_sets, synthetic = run_unit_tests(train, extractor, preprocessing, logits=own_head)
    material = TrainingSet(
        head_order or files.train.folder_labels,
        train,
        own_head=own_head,
        val=extractor.extract(files.val, logits=own_head) if files.val else None,
        backbone_saw_train=backbone_saw_train,
        outliers=extractor.extract(files.outliers, logits=own_head) if files.outliers else None,
        synthetic=synthetic,
    )
    # Again, now that unreadable files are out.
    files.require_enough(tpr)

    head = material.head_weights(plain.backbone) if recipe.reads_head_weights else None
    training = material.training(recipe.shrinkage, head)
    parts = estimate(material, training, recipe.fit(training))
    fitted = [files.train, files.outliers if isinstance(parts.judge.detector, Learned) else None]
    if backbone_saw_train and parts.judge.detector.learns_from_held_out:
        fitted.append(files.val)
    metadata = Metadata(
        labels=material.labels,
        backbone=spec,
        preprocessing=preprocessing,
        detector=parts.detector_options,
        head=parts.head_options,
        calibration=parts.evidence.figures(
            training.class_count, tpr, pipeline.runtime.dtype, per_class=per_class
        ),
        fit=FitFigures(
            images_per_class=training.counts.tolist(),
            repeated_shots=training.folds.repeated_share > REPEATED_SHARE,
            backbone_saw_images=backbone_saw_train,
        ),
    )
    sealed = GateContent(
        metadata=metadata,
        judge=parts.judge,
        weibulls=parts.weibulls,
        calibration=parts.evidence.calibration_set(),
        fitted_hashes=np.concatenate([part.hashes for part in fitted if part]),
        probes=probes,
        weights=found.weights() if embed_backbone or not spec.repository else None,
    ).seal()
    if output:
        write_gate(sealed, Path(output))

    gate = Gate(sealed, pipeline)
    findings = [
        ("Data", files.note),
        *near_findings(gate, material, training),
        *outlier_findings(gate, material),
        synthetic_finding(gate, synthetic_sets, material),
        *class_findings(gate, parts.evidence),
        *fit_findings(gate.info, files.train),
    ]
    if fast or dtype == "int8":
        findings += cost_findings(plain, found, extractor, material, progress=progress)
    if found.custom and found.head_size and not own_head:
        reason = f"the backbone's {found.head_size} classes are not these {training.class_count}"
        findings.append(("Head", f"{reason}, so a new head gives the labels"))
    ranked = rank_files((files.train.samples[row] for row in parts.ranked), parts.strangeness)
    return Report(gate, ranked, skipped_files(files.parts), findings)


def _path(path: PathLike | None) -> Path | None:
    return Path(path) if path else None
