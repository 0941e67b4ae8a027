"""Keeping unrelated images and blank frames out of a new gate, and checking that they stay out."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oodgate.errors import GateError
from oodgate.features.extractor import ImageFeatures
from oodgate.features.sketch import COLOUR, CONTRAST, FLAT_CONTRAST, is_blank_class
from oodgate.features.synthetic import BLANK_SETS, SyntheticFeatures
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import DetectorOptions, GateInfo
from oodgate.gate.scorer import Scorer
from oodgate.options import argument
from oodgate_detectors.stats.arrays import Floats

# The detectors that a fit picks by itself. One that is named runs as its authors defined it.
GUARDED = ("mahalanobis++", "blend", "counterexamples")
# Unrelated photos begin about this far along the way from a typical known image to typical noise.
UNRELATED_FROM = 0.55
# Real blank frames differ a little from drawn ones, so the floor keeps this share of the way clear.
BLANK_CLEARANCE = 0.1
MOST_TPR_COST = 0.1
# A blank frame this near in colour to a flat known image may be one, as grey is on a calm sea.
SAME_COLOUR = 12
MOST_SYNTHETIC_ACCEPTED = 0.5


class Safety:
    """How a scorer treats synthetic images, which stand in for all that is unrelated."""

    def __init__(
        self, scorer: Scorer, synthetic: SyntheticFeatures, known: ImageFeatures, labels: list[str]
    ) -> None:
        self.sets = synthetic.sets
        self.scored = ScoredImages(*scorer.predict(synthetic.outputs))
        rows_of, sketches = known.dataset.class_rows(), known.sketches
        blank_classes = np.array(
            [n in rows_of and is_blank_class(sketches[rows_of[n]]) for n in labels]
        )
        flat = sketches[sketches[:, CONTRAST] < FLAT_CONTRAST, COLOUR]
        fitted = [
            (np.abs(flat - colour).max(axis=1) < SAME_COLOUR).any()
            for colour in synthetic.sketches[:, COLOUR]
        ]
        excused = blank_classes[self.scored.predicted] | fitted
        self._blank: NDArray[np.bool_] = np.isin(self.sets, BLANK_SETS) & ~excused

    def floor(self, detector: DetectorOptions, known_scores: Floats, tpr: float) -> float:
        """Return the score below which no threshold should lie.

        On a small set the threshold rests on a few odd images, which can be as strange as an
        unrelated photo. The floor never costs more than a tenth of the known images.
        """
        if detector.name not in GUARDED or detector.shrinkage == 0:
            return -np.inf
        typical, scores = np.median(known_scores), self.scored.scores
        floors = [typical + UNRELATED_FROM * (np.median(scores) - typical)]
        floors += [score + BLANK_CLEARANCE * (typical - score) for score in scores[self._blank]]
        return float(min(max(floors), np.quantile(known_scores, min(1, 1 - tpr + MOST_TPR_COST))))

    def faults(self, gate: Gate) -> list[str]:
        """Return what makes the gate unfit to serve, each as a clause that follows "it"."""
        accepted, faults = self.scored.accepted(gate.thresholds.own), []
        if (accepted & self._blank).any():
            faults.append("accepts blank frames")
        if accepted.mean() > MOST_SYNTHETIC_ACCEPTED:
            faults.append("accepts most images of noise and flat colour")
        if _is_underdetermined(gate.info):
            faults.append(
                "has too few images for a fit without shrinkage, so its TPR may be far off"
            )
        return faults


def is_underdetermined(images: int, classes: int, features: int, shrinkage: float | None) -> bool:
    """Say whether folds give no sound threshold, as their covariance is nearly singular."""
    return shrinkage == 0 and images - classes < 2 * features


def _is_underdetermined(info: GateInfo) -> bool:
    sizes, shrinkage = info.fit.images_per_class, info.detector.shrinkage
    scarce = is_underdetermined(sum(sizes), len(sizes), info.features, shrinkage)
    return scarce and info.calibration.source == "folds"


def conclusion(info: GateInfo, faults: list[str]) -> str:
    if faults:
        return f"Do not serve this gate: it {', and '.join(faults)}."
    return (
        f"This gate passes its checks. Expect it to accept {info.calibration.expected_tpr:.0%} of "
        "fresh known images. Measure it on look-alikes with `oodgate evaluate`."
    )


def refuse_to_replace(path: Path, faults: list[str]) -> None:
    """A running service would take up the new file at once."""
    if faults and path.exists() and path.stat().st_size:
        raise GateError(
            f"the new gate {', and '.join(faults)}, so {path} is left as it was: add images or use "
            f"the default detector and shrinkage, or give {argument('output')} a new name"
        )
