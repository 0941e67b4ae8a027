"""A new threshold for an existing gate."""

from dataclasses import replace
from pathlib import Path

from oodgate.errors import DataError
from oodgate.gate.file import check_writable, read_gate, write_gate
from oodgate.gate.gate import Gate, open_pipeline
from oodgate.offline import checks
from oodgate.offline.dataset import read_dataset
from oodgate.offline.estimate import validate
from oodgate.offline.features import extract
from oodgate.offline.report import Report, class_findings, rank_files, skipped_files
from oodgate.options import Device, Dtype


@checks.as_data_error()
def calibrate(
    gate: Path, data: Path, output: Path, *, tpr: float | None, device: Device, dtype: Dtype
) -> Report:
    """Scores, labels and confidences stay as they are. Without `tpr`, so does the target."""
    content = read_gate(gate).content
    labels, old = content.metadata.labels, content.metadata.calibration
    tpr = old.tpr if tpr is None else tpr
    check_writable(output)
    dataset = read_dataset(data)
    checks.require_known_labels(dataset, labels)
    if fitted := dataset.shared_with(content.fitted_hashes):
        raise DataError(
            f"the gate was fitted on {len(fitted)} of these images, such as {fitted[0].path}, "
            "which score too well to set a threshold: calibrate on other images"
        )
    checks.require_enough_to_calibrate(dataset, tpr)

    pipeline = open_pipeline(content, device, dtype)
    images = extract(dataset, pipeline, logits=content.head is None, progress=True)
    evidence = validate(images, labels, content.detector, content.head)
    new = evidence.figures(tpr, pipeline.runtime.dtype)
    metadata = content.metadata.model_copy(update={"calibration": new})
    sealed = replace(content, metadata=metadata, calibration=evidence.calibration_set()).seal()
    write_gate(sealed, output)

    accepted = (evidence.scores >= old.threshold).mean()
    findings = [
        ("Old threshold", f"{old.threshold:.2f}, which accepts {accepted:.1%} of these images"),
        ("New threshold", f"{new.threshold:.2f}"),
        *class_findings(sealed.info, evidence),
    ]
    ranked = rank_files(dataset, evidence)
    return Report(Gate(sealed, pipeline), ranked, skipped_files([dataset]), findings)
