"""Keeping unrelated images out of a new gate, and checking that they stay out."""

from pathlib import Path

import numpy as np

from oodgate.errors import GateError
from oodgate.features.synthetic import BLANK_SETS, SyntheticFeatures
from oodgate.fitting.scored_images import accepted_by
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import GateInfo
from oodgate.gate.scorer import Scorer
from oodgate.options import argument
from oodgate_detectors.stats.arrays import Floats

# The detectors that a fit picks by itself. One that is named runs as its authors defined it.
GUARDED = ("mahalanobis++", "blend", "counterexamples")
# Unrelated photos begin about this far along the way from a typical known image to the strangest
# tenth of the synthetic ones. The others may truly resemble a class, as smooth noise does a field.
UNRELATED_FROM, STRANGEST_SHARE = 0.45, 0.1
MOST_TPR_COST = 0.1
MOST_SYNTHETIC_ACCEPTED = 0.33


def threshold_floor(
    scorer: Scorer, shrinkage: float, synthetic: SyntheticFeatures, known_scores: Floats, tpr: float
) -> float:
    """Return the score below which no threshold should lie.

    On a small set the threshold rests on a few odd images, which can be as strange as an unrelated
    photo. The floor never costs more than a tenth of the known images.
    """
    if scorer.detector.name not in GUARDED or shrinkage == 0:
        return -np.inf
    typical = np.median(known_scores)
    noise = np.quantile(scorer.predict(synthetic.outputs)[0], STRANGEST_SHARE)
    highest = np.quantile(known_scores, min(1, 1 - tpr + MOST_TPR_COST))
    return float(min(typical + UNRELATED_FROM * (noise - typical), highest))


def faults_of(gate: Gate, synthetic: SyntheticFeatures) -> list[str]:
    """Return what makes the gate unfit to serve, each as a clause that follows "it"."""
    info, faults = gate.info, []
    accepted = accepted_by(gate, synthetic.outputs)
    # With the rule, a blank frame gets through only if the gate was fitted on such frames.
    if not gate.scorer.blanks and accepted[np.isin(synthetic.sets, BLANK_SETS)].any():
        faults.append("accepts blank frames")
    if accepted.mean() > MOST_SYNTHETIC_ACCEPTED:
        faults.append("accepts many images of noise and flat colour")
    sizes, shrinkage = info.fit.images_per_class, info.detector.shrinkage
    scarce = is_underdetermined(sum(sizes), len(sizes), info.features, shrinkage)
    if scarce and info.calibration.source == "folds":
        faults.append("has too few images for a fit without shrinkage, so its TPR may be far off")
    return faults


def is_underdetermined(images: int, classes: int, features: int, shrinkage: float | None) -> bool:
    """Say whether folds give no sound threshold, as their covariance is nearly singular."""
    return shrinkage == 0 and images - classes < 2 * features


def conclusion(info: GateInfo, faults: list[str]) -> str:
    if faults:
        return f"Do not serve this gate: it {', and '.join(faults)}."
    return (
        f"This gate passes its checks. Expect it to accept {info.calibration.expected_tpr:.0%} of "
        "fresh known images. Measure it on look-alikes with `oodgate evaluate`."
    )


def refuse_to_replace(path: Path, faults: list[str]) -> None:
    """Keep a faulty gate from replacing a file, which a running service would load at once."""
    if faults and path.exists() and path.stat().st_size:
        raise GateError(
            f"the new gate {', and '.join(faults)}, so {path} is left as it was: add images or use "
            f"the default detector and shrinkage, or give {argument('output')} a new name"
        )
