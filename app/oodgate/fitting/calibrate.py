"""A new threshold for an existing gate."""

from dataclasses import replace
from pathlib import Path

from oodgate.datasets import checks
from oodgate.datasets.dataset import read_dataset
from oodgate.errors import DataError
from oodgate.features.extractor import Extractor
from oodgate.fitting.report import Report, class_findings, rank_files, skipped_files
from oodgate.fitting.scored_images import Evidence
from oodgate.gate.file import check_writable, read_gate, write_gate
from oodgate.gate.gate import Gate, open_pipeline
from oodgate.options import Device, Dtype
from oodgate_detectors.stats.arrays import Floats


@checks.as_data_error()
def calibrate(
    gate: Path,
    data: Path,
    output: Path,
    *,
    root: Path | None,
    tpr: float | None,
    device: Device,
    dtype: Dtype,
) -> Report:
    """Scores, labels and confidences stay as they are. Without `tpr`, so does the target."""
    before = read_gate(gate)
    content = before.content
    labels, old = content.metadata.labels, content.metadata.calibration
    tpr = old.tpr if tpr is None else tpr
    check_writable(output)
    dataset = read_dataset(data, root=root, split="val")
    dataset.relabel(labels)
    checks.require_known_labels(dataset, labels)
    if fitted := dataset.shared_with(content.fitted_hashes):
        raise DataError(
            f"the gate was fitted on {len(fitted)} of these images, such as {fitted[0].path}, "
            "which score too well to set a threshold: calibrate on other images"
        )
    checks.require_enough_to_calibrate(dataset, tpr)

    pipeline = open_pipeline(content, device, dtype)
    extractor = Extractor(pipeline, content.backbone, progress=True)
    images = extractor.extract(dataset, logits=content.judge.head is None)
    evidence = Evidence.of(images, labels, content.judge)
    new = evidence.figures(len(labels), tpr, pipeline.runtime.dtype, per_class=old.per_class)
    metadata = content.metadata.model_copy(update={"calibration": new})
    sealed = replace(content, metadata=metadata, calibration=evidence.calibration_set()).seal()
    write_gate(sealed, output)

    calibrated, old_thresholds = Gate(sealed, pipeline), before.scorer().thresholds(None)
    accepted = evidence.accepted(old_thresholds).mean()
    findings = [
        ("Old threshold", f"{_span(old_thresholds)}, which accepts {accepted:.1%} of these images"),
        ("New threshold", _span(calibrated.thresholds)),
        *class_findings(calibrated, evidence),
    ]
    ranked = rank_files(dataset.samples, evidence.scores)
    return Report(calibrated, ranked, skipped_files([dataset]), findings)


def _span(thresholds: Floats) -> str:
    low, high = thresholds.min(), thresholds.max()
    return f"{low:.5g}" if low == high else f"{low:.5g} to {high:.5g} by class"
