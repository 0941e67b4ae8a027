"""What a new gate will let through, judged with no unknown images at hand."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oodgate.fitting.report import FEWEST_TO_JUDGE
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.gate import Gate
from oodgate.runtime.interface import Outputs
from oodgate_detectors import Training, choose_detector, foresee
from oodgate_detectors.methods.learned import Learned
from oodgate_detectors.training.trials import FEWEST_CLASSES

# Left-out classes overstate small differences.
CLEARLY_BETTER_RATIO = 0.85
CLEARLY_BETTER_GAP = 0.05


def near_findings(gate: Gate, material: TrainingSet, training: Training) -> list[tuple[str, str]]:
    heading, detector = "Near unknowns", gate.scorer.judge.detector
    if material.own_head or material.backbone_saw_train:
        return [(heading, "not estimated, since the backbone has learned every class here")]
    judged = np.sum(training.counts >= FEWEST_TO_JUDGE) >= FEWEST_CLASSES
    if not (own := foresee(type(detector), training, **detector.options) if judged else None):
        lack = (
            f"{FEWEST_CLASSES} classes" if training.class_count < FEWEST_CLASSES else "more images"
        )
        return [(heading, f"not estimated, which needs {lack}: measure with `oodgate evaluate`")]
    low, high = own.fpr_range
    findings = [
        (heading, f"about {low:.0%} to {high:.0%} accepted at 95% TPR, going by left-out classes")
    ]
    kind = choose_detector(training)
    best = foresee(kind, training)
    if best and best.fpr < min(CLEARLY_BETTER_RATIO * own.fpr, own.fpr - CLEARLY_BETTER_GAP):
        advice = f"{kind.name} accepts {best.fpr:.0%} of the left-out images, not {own.fpr:.0%}"
        findings.append(("Better", f"{advice}: try --detector auto"))
    return findings


def outlier_findings(gate: Gate, material: TrainingSet) -> list[tuple[str, str]]:
    if not material.outliers:
        return []
    count = len(material.outliers.dataset.samples)
    if isinstance(gate.scorer.judge.detector, Learned):
        return [("Outliers", f"trained on {count}: measure it on unknown images of another kind")]
    share = _accepted(gate, material.outliers.outputs).mean()
    return [
        ("Outliers", f"{share:.1%} of {count} accepted; only learned and learned+ train on them")
    ]


def synthetic_finding(gate: Gate, sets: Sequence[str], material: TrainingSet) -> tuple[str, str]:
    """`sets` names the set of each synthetic image."""
    assert material.synthetic
    accepted = _accepted(gate, material.synthetic)
    sizes, through = Counter(sets), Counter(n for n, a in zip(sets, accepted, strict=True) if a)
    if not through:
        return "Synthetic", f"all {len(sizes)} unit-test sets of noise and flat colour are rejected"
    names = ", ".join(f"{name} ({count} of {sizes[name]})" for name, count in through.items())
    return "Synthetic", f"{len(through)} of {len(sizes)} unit-test sets get through: {names}"


def _accepted(gate: Gate, outputs: Outputs) -> NDArray[np.bool_]:
    scores, predicted = gate.scorer.judge.assess(outputs)
    return scores >= gate.thresholds[predicted]
