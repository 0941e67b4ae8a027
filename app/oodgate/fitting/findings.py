"""The lines of a summary that tell how a new gate will do, and what may be wrong with it."""

from collections import Counter
from itertools import compress

import numpy as np

from oodgate.backbone.spec import ResolvedBackbone
from oodgate.datasets.dataset import Dataset
from oodgate.features.synthetic import SyntheticFeatures
from oodgate.fitting.scored_images import ScoredImages, accepted_by
from oodgate.fitting.training_set import TrainingSet
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import GateInfo
from oodgate.options import argument
from oodgate.terminal import listing
from oodgate_detectors import Training, choose_detector, foresee

MEASURE = "measure with `oodgate evaluate`"
THIN_IMAGES = 20
WEAK_ACCURACY = 0.8
WEAK_TPR_SHORTFALL = 0.1
FEWEST_TO_JUDGE = 5
FEWEST_CLASSES_TO_FORETELL = 7
# Left-out classes overstate small differences.
CLEARLY_BETTER_RATIO = 0.85
CLEARLY_BETTER_GAP = 0.05


def near_findings(
    gate: Gate, training_set: TrainingSet, training: Training
) -> list[tuple[str, str]]:
    heading, detector = "Near unknowns", gate.scorer.detector
    if training_set.own_head or gate.info.fit.backbone_saw_images:
        return [(heading, f"not estimated, since the backbone has learned every class: {MEASURE}")]
    judged = np.sum(training.counts >= FEWEST_TO_JUDGE) >= FEWEST_CLASSES_TO_FORETELL
    if not (own := foresee(type(detector), training, **detector.options) if judged else None):
        needs = f"{FEWEST_CLASSES_TO_FORETELL} classes of {FEWEST_TO_JUDGE} images"
        return [(heading, f"not estimated, since that is unreliable without {needs}: {MEASURE}")]
    low, high = own.fpr_range
    findings = [
        (heading, f"about {low:.0%} to {high:.0%} accepted at 95% TPR, going by left-out classes")
    ]
    kind = choose_detector(training)
    best = foresee(kind, training) if kind is not type(detector) else None
    if best and best.fpr < min(CLEARLY_BETTER_RATIO * own.fpr, own.fpr - CLEARLY_BETTER_GAP):
        advice = f"{kind.name} accepts {best.fpr:.0%} of the left-out images, not {own.fpr:.0%}"
        findings.append(("Better", f"{advice}: try {argument('detector', 'auto')}"))
    return findings


def outlier_findings(gate: Gate, training_set: TrainingSet) -> list[tuple[str, str]]:
    if not training_set.outliers:
        return []
    count = len(training_set.outliers.dataset.samples)
    if gate.scorer.detector.learns_from_outliers:
        return [("Outliers", f"trained on {count}: measure it on unknown images of another kind")]
    share = accepted_by(gate, training_set.outliers.outputs).mean()
    return [
        ("Outliers", f"{share:.1%} of {count} accepted; this detector does not learn from them")
    ]


def synthetic_findings(
    gate: Gate, synthetic: SyntheticFeatures, held_out: ScoredImages
) -> list[tuple[str, str]]:
    accepted = accepted_by(gate, synthetic.outputs)
    sizes, through = Counter(synthetic.sets), Counter(compress(synthetic.sets, accepted))
    if through:
        names = ", ".join(f"{name} ({count} of {sizes[name]})" for name, count in through.items())
        text = f"{len(through)} of {len(sizes)} unit-test sets get through: {names}"
    else:
        text = f"all {len(sizes)} unit-test sets of noise and flat colour are rejected"
    findings = [("Synthetic", text)]
    if not np.isin(gate.thresholds.shared.scores[0], held_out.scores):
        text = "the threshold is above the strangest known images, to keep unrelated ones out"
        findings.append(("Raised", text))
    return findings


def class_findings(gate: Gate, held_out: ScoredImages, *, separate: bool) -> list[tuple[str, str]]:
    """Name the classes that are thin, often mislabelled or rejected, or not calibrated on."""
    info, passed = gate.info, held_out.accepted(gate.thresholds.own)
    classes = held_out.dataset.classes(info.labels)
    thin, weak, absent, unjudged = [], [], [], 0
    for index, label in enumerate(info.labels):
        if (count := info.fit.images_per_class[index]) < THIN_IMAGES:
            thin.append(f"{label} ({count})")
        members = classes == index
        if not members.any():
            absent.append(label)
        if members.sum() < FEWEST_TO_JUDGE:
            unjudged += 1
            continue
        right = np.mean(held_out.predicted[members] == index)
        accepted = np.mean(passed[members])
        if right < WEAK_ACCURACY or accepted < info.calibration.tpr - WEAK_TPR_SHORTFALL:
            weak.append(
                (min(right, accepted), f"{label} ({right:.0%} right, {accepted:.0%} accepted)")
            )
    caveat = f"; {unjudged} with too few held-out images to judge" if unjudged else ""
    findings = [
        ("Thin classes", f"under {THIN_IMAGES} images: {listing(thin)}" if thin else "none"),
        ("Weak classes", (listing([text for _, text in sorted(weak)], 5) or "none") + caveat),
    ]
    if absent:
        findings.append(
            ("Uncalibrated", f"no images of {listing(absent)}, so their TPR is unknown")
        )
    if info.fit.repeated_shots and not separate:
        advice = (
            f"many shots look repeated, so the TPR is less sure: add {argument('val')} from "
            "another day"
        )
        findings.append(("Repeats", advice))
    return findings


def fit_findings(
    info: GateInfo, dataset: Dataset, backbone: ResolvedBackbone
) -> list[tuple[str, str]]:
    """Name the signs that this is not the fit that the user meant."""
    findings = []
    if len(info.labels) == 1 and len({sample.path.parent for sample in dataset.samples}) > 1:
        advice = f"if the subfolders of {info.labels[0]} are the classes, fit that folder instead"
        findings.append(("One class", advice))
    if backbone.custom and backbone.head_size and info.head.kind != "backbone":
        reason = f"the backbone's {backbone.head_size} classes are not these {len(info.labels)}"
        findings.append(("Head", f"{reason}, so a new head gives the labels"))
    return findings
