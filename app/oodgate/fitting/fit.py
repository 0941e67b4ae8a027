"""Fitting a gate on labelled images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from oodgate.backbone.lookup import weights_of
from oodgate.datasets import checks
from oodgate.features.screening import signatures, without_blanks
from oodgate.features.synthetic import SyntheticFeatures, synthetic_features
from oodgate.files import optional_path
from oodgate.fitting import findings
from oodgate.fitting.fit_backbone import FitBackbone, start_backbone
from oodgate.fitting.fit_data import FitData
from oodgate.fitting.fit_options import DetectorChoice, FitOptions
from oodgate.fitting.own_head import choose_order
from oodgate.fitting.parts import fit_parts, second_look
from oodgate.fitting.report import Report, likely_mislabelled, rank_files, skipped_files
from oodgate.fitting.safety import faults_of, refuse_to_replace, threshold_floor
from oodgate.fitting.scored_images import ScoredImages
from oodgate.fitting.training_set import TrainingSet
from oodgate.fitting.tuning.fast import cost_findings
from oodgate.fitting.tuning.tune import Basis, tune_backbone
from oodgate.gate.blanks import flat_colours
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
    tune: bool | None = None,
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
            `auto` is 0.8.
        image_size: The side of the backbone's input in pixels, if not its own.
        crop: How an image is made square, if not in the backbone's own way.
        tune: Whether to train the backbone's later layers on `data`. By default that is done
            where it is likely to help.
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
        tune=tune,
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
    frozen = _extract_features(files, started, asked)
    basis = tune_backbone(frozen, asked)
    sealed, held_out, synthetic = _fit_gate(basis, frozen, asked)
    report = _summarise(sealed, held_out, synthetic, basis, frozen, files, asked)
    # Last of all, because a running service takes up the file at once.
    if asked.output:
        refuse_to_replace(asked.output, report.faults)
        write_gate(sealed, asked.output)
    return report


def _extract_features(files: FitData, backbone: FitBackbone, asked: FitOptions) -> Basis:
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
    choice = asked.detector
    head = training_set.head_weights(backbone.plain.backbone) if choice.reads_head_weights else None
    return Basis(backbone, training_set, training_set.training(choice.shrinkage, head))


def _fit_gate(
    basis: Basis, frozen: Basis, asked: FitOptions
) -> tuple[SealedGate, ScoredImages, SyntheticFeatures]:
    backbone, training_set, training = basis.backbone, basis.training_set, basis.training
    used, labels = backbone.used.backbone, training_set.labels
    detector = asked.detector.fit(training)
    parts = fit_parts(training_set, training, detector)
    synthetic = synthetic_features(
        training_set.train, backbone.extractor, logits=training_set.own_head
    )
    shrinkage = parts.detector_options.shrinkage
    calibration_set, calibration = parts.held_out.calibration(
        "validation" if training_set.val else "folds",
        labels,
        asked.tpr,
        backbone.extractor.pipeline.runtime.dtype,
        per_class=asked.per_class,
        floor=threshold_floor(parts.scorer, shrinkage, synthetic, parts.held_out.scores, asked.tpr),
    )
    fitted = [training_set.train, training_set.outliers if detector.learns_from_outliers else None]
    if training.validation and detector.learns_from_held_out:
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
            repeated_shots=frozen.training.folds.repeated_share > REPEATED_SHARE,
            backbone_saw_images=backbone.saw_train or bool(used.spec.tuning_digest),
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
        changes=used.changes,
        signatures=Signatures(bits, classes),
        flat_colours=flat_colours(training_set.train.outputs.tones) if shrinkage else None,
    )
    return content.seal(asked.output), parts.held_out, synthetic


def _summarise(
    sealed: SealedGate,
    held_out: ScoredImages,
    synthetic: SyntheticFeatures,
    basis: Basis,
    frozen: Basis,
    files: FitData,
    asked: FitOptions,
) -> Report:
    backbone, training_set = basis.backbone, basis.training_set
    gate = Gate(sealed, backbone.extractor.pipeline, asked.device, asked.dtype)
    found = [
        ("Data", "; ".join(files.notes)),
        ("Tuning", basis.note),
        *findings.near_findings(gate, training_set, basis.training),
        *findings.outlier_findings(gate, training_set),
        *findings.synthetic_findings(gate, synthetic, held_out),
        *findings.class_findings(gate, held_out, separate=bool(files.val)),
        *findings.fit_findings(gate.info, files.train, backbone.used),
    ]
    if asked.fast or asked.dtype == "int8":
        found += cost_findings(
            backbone.plain, backbone.used, backbone.extractor, training_set, progress=asked.progress
        )
    # Under the frozen backbone, since a tuned one has learned the wrong files along with the rest.
    scored, confidences = second_look(frozen.training_set, frozen.training)
    mislabelled = likely_mislabelled(scored, confidences, training_set.labels)
    skipped = skipped_files(files.parts)
    return Report(gate, rank_files(scored), skipped, found, faults_of(gate, synthetic), mislabelled)
