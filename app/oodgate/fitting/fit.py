"""Fitting a gate on labelled images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from oodgate.backbone.lookup import weights_of
from oodgate.datasets import checks
from oodgate.features.screening import signatures, without_blanks
from oodgate.features.synthetic import synthetic_features
from oodgate.files import optional_path
from oodgate.fitting import findings
from oodgate.fitting.fast import cost_findings
from oodgate.fitting.fit_backbone import FitBackbone, start_backbone
from oodgate.fitting.fit_data import FitData
from oodgate.fitting.fit_options import DetectorChoice, FitOptions
from oodgate.fitting.own_head import choose_order
from oodgate.fitting.parts import GateParts, fit_parts
from oodgate.fitting.report import Report, likely_mislabelled, rank_files, skipped_files
from oodgate.fitting.safety import Safety, refuse_to_replace
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.content import GateContent, SealedGate, Signatures
from oodgate.gate.file import write_gate
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import FitFigures, Metadata
from oodgate.options import DEFAULT_BACKBONE, DEFAULT_TPR, Crop, Device, Dtype, FilePath

# Independent images have some near copies too: up to 12% in the sets measured.
REPEATED_SHARE = 0.25


@checks.as_data_error()
def fit(
    data: FilePath,
    output: FilePath | None = None,
    *,
    val: FilePath | None = None,
    outliers: FilePath | None = None,
    root: FilePath | None = None,
    tpr: float = DEFAULT_TPR,
    per_class: bool = False,
    backbone: str = DEFAULT_BACKBONE,
    checkpoint: FilePath | None = None,
    labels: FilePath | None = None,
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
    """Fit a gate on labelled images, and return it in a report that prints as a summary.

    Args:
        data: A folder with a subfolder for each class, a root of splits, or a table or list.
        output: Where to write the gate. Nothing is written without it, or if the fit fails.
        val: Other known images, to take the threshold from. By default it comes from `data`.
        outliers: Examples of unknown images, for the detectors that learn from them.
        root: The folder at which the paths in tables and lists start, if not their own.
        tpr: The share of known images to accept.
        per_class: Whether each class gets a threshold of its own.
        backbone: A timm name, `hf-hub:OWNER/NAME` or `local-dir:FOLDER`.
        checkpoint: A file of your own weights for the architecture that `backbone` names.
        labels: A text file with the class names of the backbone's own head, in its order.
        unseen: States that the backbone was not trained on `data`.
        embed_backbone: Whether the gate carries the weights, so that it serves with no network.
        detector: The name of the detector that decides, or `auto`.
        options: That detector's options, by name.
        shrinkage: How far the covariance is drawn toward a sphere, from 0 (the paper) to 1.
        image_size: The side of the backbone's input in pixels, if not its own.
        crop: How an image is made square, if not in the backbone's own way.
        fast: Whether to give up a little quality for a faster backbone.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        dtype: The number type to compute in. `auto` takes the fastest float type.
        ray: The address of a Ray cluster on which to read the images.
        progress: Whether to show progress bars on stderr.
    """
    asked = FitOptions(
        output=optional_path(output),
        tpr=tpr,
        per_class=per_class,
        backbone=backbone,
        checkpoint=optional_path(checkpoint),
        labels=optional_path(labels),
        unseen=unseen,
        embed_backbone=embed_backbone,
        detector=DetectorChoice.checked(
            detector, options or {}, shrinkage, outliers=bool(outliers)
        ),
        image_size=image_size,
        crop=crop,
        fast=fast,
        device=device,
        dtype=dtype,
        ray=ray,
        progress=progress,
    )
    files = FitData.read(
        Path(data), optional_path(val), optional_path(outliers), optional_path(root), tpr
    )
    started = start_backbone(files, asked)
    training_set = _extract_features(files, started, asked)
    parts, safety, sealed = _fit_gate(training_set, started, asked)
    report = _summarise(sealed, parts, safety, training_set, files, started, asked)
    # Last of all, because a running service takes up the file at once.
    if asked.output:
        refuse_to_replace(asked.output, report.faults)
        write_gate(sealed, asked.output)
    return report


def _extract_features(files: FitData, backbone: FitBackbone, asked: FitOptions) -> TrainingSet:
    extractor, orders = backbone.extractor, backbone.head_orders
    train = without_blanks(extractor.extract(files.train, logits=bool(orders)))
    checks.require_two_a_class(files.train, files.train.folder_labels)
    guessed = not (asked.labels or backbone.used.head_labels)
    head_order = choose_order(orders, train, guessed=guessed) if orders else None
    own_head = head_order is not None
    val = extractor.extract(files.val, logits=own_head) if files.val else None
    training_set = TrainingSet(
        head_order or files.train.folder_labels,
        train,
        own_head=own_head,
        val=val and files.screen_val(val, train, asked.tpr),
        backbone_saw_train=backbone.saw_train,
        outliers=extractor.extract(files.outliers, logits=own_head) if files.outliers else None,
    )
    # Again, now that unreadable files, blank frames and copies are out.
    files.require_enough(asked.tpr, photos=int(training_set.photos.max()) + 1)
    return training_set


def _fit_gate(
    training_set: TrainingSet, backbone: FitBackbone, asked: FitOptions
) -> tuple[GateParts, Safety, SealedGate]:
    choice, used, labels = asked.detector, backbone.used.backbone, training_set.labels
    head = training_set.head_weights(backbone.plain.backbone) if choice.reads_head_weights else None
    training = training_set.training(choice.shrinkage, head)
    detector = choice.fit(training)
    parts = fit_parts(training_set, training, detector)
    synthetic = synthetic_features(
        training_set.train, backbone.extractor, logits=training_set.own_head
    )
    safety = Safety(parts.scorer, synthetic, training_set.train, labels)
    calibration_set, calibration = parts.held_out.calibration(
        "validation" if training_set.val else "folds",
        labels,
        asked.tpr,
        backbone.extractor.pipeline.runtime.dtype,
        per_class=asked.per_class,
        floor=safety.floor(parts.detector_options, parts.held_out.scores, asked.tpr),
    )
    fitted = [training_set.train, training_set.outliers if detector.learns_from_outliers else None]
    if backbone.saw_train and detector.learns_from_held_out:
        fitted.append(training_set.val)
    metadata = Metadata(
        labels=labels,
        backbone=used.spec,
        preprocessing=used.preprocessing,
        detector=parts.detector_options,
        head=parts.head_options,
        calibration=calibration,
        fit=FitFigures(
            images_per_class=training.counts.tolist(),
            repeated_shots=training.folds.repeated_share > REPEATED_SHARE,
            backbone_saw_images=backbone.saw_train,
        ),
    )
    classes = training_set.train.dataset.classes(labels)
    bits = signatures(training_set.train, classes, parts.scorer.metric.class_means)
    content = GateContent(
        metadata=metadata,
        scorer=parts.scorer,
        weibulls=parts.weibulls,
        calibration_set=calibration_set,
        fitted_hashes=np.concatenate([images.dataset.hashes for images in fitted if images]),
        probes=backbone.probes,
        weights=weights_of(used) if asked.embed_backbone or not used.spec.repository else None,
        signatures=Signatures(bits, classes),
    )
    return parts, safety, content.seal(asked.output)


def _summarise(
    sealed: SealedGate,
    parts: GateParts,
    safety: Safety,
    training_set: TrainingSet,
    files: FitData,
    backbone: FitBackbone,
    asked: FitOptions,
) -> Report:
    gate = Gate(sealed, backbone.extractor.pipeline, asked.device, asked.dtype)
    found = [
        ("Data", "; ".join(files.notes)),
        *findings.near_findings(gate, training_set, parts.training),
        *findings.outlier_findings(gate, training_set),
        *findings.synthetic_findings(gate, safety, parts.held_out),
        *findings.class_findings(gate, parts.held_out),
        *findings.fit_findings(gate.info, files.train, backbone.used),
    ]
    if asked.fast or asked.dtype == "int8":
        found += cost_findings(
            backbone.plain, backbone.used, backbone.extractor, training_set, progress=asked.progress
        )
    mislabelled = likely_mislabelled(parts.out_of_fold, parts.confidences, training_set.labels)
    strangest, skipped = rank_files(parts.out_of_fold), skipped_files(files.parts)
    return Report(gate, strangest, skipped, found, safety.faults(gate), mislabelled)
