"""A new threshold for an existing gate."""

from dataclasses import replace
from pathlib import Path

from oodgate.datasets import checks
from oodgate.datasets.dataset import read_dataset
from oodgate.errors import DataError
from oodgate.features.extractor import Extractor, ImageFeatures
from oodgate.features.screening import without_blanks, without_copies
from oodgate.features.synthetic import synthetic_features
from oodgate.files import optional_path
from oodgate.fitting.findings import class_findings, synthetic_findings
from oodgate.fitting.report import Report, rank_files, skipped_files
from oodgate.fitting.safety import faults_of, refuse_to_replace, threshold_floor
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.content import GateContent
from oodgate.gate.file import check_writable, write_gate
from oodgate.gate.gate import Gate, as_sealed
from oodgate.options import Device, Dtype, FilePath
from oodgate_detectors import rows_needed
from oodgate_detectors.stats.arrays import Floats


@checks.as_data_error()
def calibrate(
    gate: Gate | FilePath,
    data: FilePath,
    output: FilePath | None = None,
    *,
    root: FilePath | None = None,
    tpr: float | None = None,
    device: Device = "auto",
    dtype: Dtype = "auto",
    progress: bool = False,
) -> Report:
    """Give a gate a new threshold, and return it in a report. Its scores and labels stay the same.

    Args:
        gate: A gate file, or a loaded gate, which itself does not change.
        data: Labelled images of the gate's classes that it was not fitted on.
        output: Where to write the new gate. Nothing is written without it.
        root: The folder at which the paths in a table or list start, if not its own.
        tpr: The share of known images to accept, if not the gate's own.
        device: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        dtype: The number type to compute in, and so the coarsest in which the gate is served.
        progress: Whether to show a progress bar on stderr.
    """
    before, path = as_sealed(gate), optional_path(output)
    content = before.content
    labels, old = content.metadata.labels, content.metadata.calibration
    tpr = old.tpr if tpr is None else tpr
    if path:
        check_writable(path)
    dataset = read_dataset(Path(data), root=optional_path(root), split="val")
    dataset.relabel(labels)
    checks.require_known_labels(dataset, labels)
    if fitted := dataset.shared_with(content.fitted_hashes):
        raise DataError(
            f"the gate was fitted on {len(fitted)} of these images, such as {fitted[0].path}, "
            "which score too well to set a threshold: calibrate on other images"
        )
    checks.require_enough_to_calibrate(dataset, tpr)

    pipeline = Gate.start(before, device, dtype).pipeline
    extractor = Extractor(pipeline, content.backbone, progress=progress)
    own_head = content.scorer.head is None
    images = without_blanks(extractor.extract(dataset, logits=own_head))
    images = without_fitted_copies(images, content, rows_needed(tpr))
    synthetic = synthetic_features(images, extractor, logits=own_head)
    held_out = ScoredImages.of(images, content.scorer)
    calibration_set, figures = held_out.calibration(
        "validation",
        labels,
        tpr,
        pipeline.runtime.dtype,
        per_class=old.per_class,
        floor=threshold_floor(
            content.scorer, content.metadata.detector.shrinkage, synthetic, held_out.scores, tpr
        ),
    )
    metadata = content.metadata.model_copy(update={"calibration": figures})
    sealed = replace(content, metadata=metadata, calibration_set=calibration_set).seal(path)

    calibrated, old_thresholds = Gate(sealed, pipeline, device, dtype), content.thresholds.own
    accepted = held_out.accepted(old_thresholds).mean()
    findings = [
        ("Old threshold", f"{_span(old_thresholds)}, which accepts {accepted:.1%} of these images"),
        ("New threshold", _span(calibrated.thresholds.own)),
        *synthetic_findings(calibrated, synthetic, held_out),
        *class_findings(calibrated, held_out, separate=True),
    ]
    if not content.signatures:
        findings.append(("Copies", "this gate knows its images by their bytes alone: fit it again"))
    report = Report(
        calibrated,
        rank_files(held_out),
        skipped_files([dataset]),
        findings,
        faults_of(calibrated, synthetic),
    )
    if path:
        refuse_to_replace(path, report.faults)
        write_gate(sealed, path)
    return report


def without_fitted_copies(
    images: ImageFeatures, content: GateContent, needed: int = 1
) -> ImageFeatures:
    """Leave out the copies of images that the gate was fitted on, if it holds their signatures."""
    if not content.signatures:
        return images
    labels, centres = content.metadata.labels, content.scorer.metric.class_means
    return without_copies(images, labels, *content.signatures, centres, needed)


def _span(thresholds: Floats) -> str:
    low, high = thresholds.min(), thresholds.max()
    return f"{low:.5g}" if low == high else f"{low:.5g} to {high:.5g} by class"
