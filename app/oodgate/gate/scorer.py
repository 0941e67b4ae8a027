"""Features to verdicts, on NumPy alone."""

from dataclasses import dataclass

import numpy as np

from oodgate.errors import BackboneError, OodgateError
from oodgate.gate.metadata import Metadata
from oodgate.gate.verdict import Candidate, Verdict
from oodgate.vision.runtime import Outputs
from oodgate_detectors import (
    Calibration,
    DetectorError,
    LinearDiscriminant,
    MahalanobisPlusPlus,
    OpenMax,
    softmax,
)
from oodgate_detectors.arrays import Floats

TOP_CLASSES = 5


def measure(
    outputs: Outputs, detector: MahalanobisPlusPlus, head: LinearDiscriminant | None
) -> tuple[Floats, Floats]:
    """Squared distances and logits, each (n, K). Without `head`, the backbone's own labels."""
    try:
        distances = detector.distances(outputs.features)
    except DetectorError as error:
        raise BackboneError(f"{error}: try --dtype fp32") from error
    logits = head.logits(outputs.features) if head else outputs.logits.astype(np.float64)
    if not np.isfinite(logits).all():
        raise BackboneError("the logits are not finite: try --dtype fp32")
    return distances, logits


@dataclass(frozen=True, eq=False)
class Scorer:
    gate_id: str
    metadata: Metadata
    detector: MahalanobisPlusPlus
    openmax: OpenMax
    head: LinearDiscriminant | None
    calibration: Calibration

    def known_scores(self, label: int) -> Floats:
        """The sorted scores of known images that an image with this label is held against."""
        return self.calibration.scores

    def thresholds(self, tpr: float | None) -> Floats:
        """The threshold for each label, at the gate's own TPR or at another."""
        try:
            threshold = self.calibration.threshold(
                self.metadata.calibration.tpr if tpr is None else tpr
            )
            return np.full(len(self.metadata.labels), threshold)
        except DetectorError as error:
            raise OodgateError(str(error)) from error

    def verdict(self, outputs: Outputs, thresholds: Floats) -> Verdict:
        """One image at a time, so that not even a last bit depends on its neighbours."""
        distances, logits = measure(outputs, self.detector, self.head)
        probabilities = softmax(logits / self.metadata.head.temperature)
        score = float(self.detector.score_distances(distances)[0])
        openmax = float(self.openmax.score(np.sqrt(distances), probabilities)[0])
        top = [
            Candidate(label=self.metadata.labels[index], probability=probabilities[0, index])
            for index in np.argsort(-logits[0], kind="stable")[:TOP_CLASSES]
        ]
        threshold = float(thresholds[logits[0].argmax()])
        return Verdict(
            label=top[0].label,
            score=score,
            decision="accept" if score >= threshold else "reject",
            threshold=threshold,
            detector=self.metadata.detector.name,
            p_value=self.calibration.p_value(score),
            confidence=top[0].probability,
            scores={self.metadata.detector.name: score, "openmax": openmax},
            top=top,
            gate=self.gate_id,
        )
