"""Features to verdicts, on NumPy alone."""

from dataclasses import dataclass

import numpy as np

from oodgate.gate.judge import Judge
from oodgate.gate.metadata import Metadata
from oodgate.gate.thresholds import Thresholds
from oodgate.gate.verdict import Candidate, Verdict
from oodgate.runtime.interface import Outputs
from oodgate_detectors import MahalanobisPlusPlus, OpenMax, Weibulls, softmax
from oodgate_detectors.stats.arrays import Floats

TOP_CLASSES = 5


@dataclass(frozen=True, eq=False)
class Scorer:
    gate_id: str
    metadata: Metadata
    judge: Judge
    weibulls: Weibulls
    calibration: Thresholds

    def known_scores(self, label: int) -> Floats:
        """The sorted scores of known images that an image with this label is held against."""
        return self.calibration.of(label).scores

    def thresholds(self, tpr: float | None) -> Floats:
        return self.calibration.at(tpr)

    def verdict(self, outputs: Outputs, thresholds: Floats) -> Verdict:
        """One image at a time, so that not even a last bit depends on its neighbours."""
        scores, logits, distances = self.judge.measure(outputs)
        probabilities = softmax(logits / self.metadata.head.temperature)[0]
        ranked = np.argsort(-logits[0], kind="stable")[:TOP_CLASSES].tolist()
        top = [
            Candidate(label=self.metadata.labels[index], probability=probabilities[index])
            for index in ranked
        ]
        detector, score = self.judge.detector, float(scores[0])
        if isinstance(detector, OpenMax):
            openmax = detector.probabilities(outputs.features, logits)[0, :-1].sum()
        else:
            openmax = probabilities @ (1 - self.weibulls.cdf(np.sqrt(distances[0])))
        threshold = float(thresholds[ranked[0]])
        return Verdict(
            label=top[0].label,
            score=score,
            decision="accept" if score >= threshold else "reject",
            threshold=threshold,
            detector=detector.name,
            p_value=self.calibration.of(ranked[0]).p_value(score),
            confidence=top[0].probability,
            scores={
                detector.name: score,
                MahalanobisPlusPlus.name: MahalanobisPlusPlus.rule(distances)[0],
                OpenMax.name: openmax,
            },
            top=top,
            gate=self.gate_id,
        )
