"""What `evaluate` finds, as `--json` writes it. Shares run from 0 to 1."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from oodgate_detectors import Estimate, separation, share
from oodgate_detectors.stats.arrays import Floats

TOLERATED_SHORTFALL = 0.02


class Figure(BaseModel):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        return cls(**estimate._asdict())

    @classmethod
    def share_of(cls, hits: ArrayLike) -> Self:
        return cls.of(share(hits))

    def __str__(self) -> str:
        return f"{100 * self.value:.1f} ({100 * self.low:.1f} to {100 * self.high:.1f})"


class KnownFigures(BaseModel):
    name: str
    images: int
    tpr: Figure
    accuracy: Figure
    accuracy_accepted: Figure | None

    @classmethod
    def of(cls, name: str, accepted: NDArray[np.bool_], right: NDArray[np.bool_]) -> Self:
        return cls(
            name=name,
            images=len(right),
            tpr=Figure.share_of(accepted),
            accuracy=Figure.share_of(right),
            accuracy_accepted=Figure.share_of(right[accepted]) if accepted.any() else None,
        )


class KnownSet(KnownFigures):
    classes: list[KnownFigures]


class UnknownFigures(BaseModel):
    """The figures of some unknown images. `fpr` is at the detector's threshold, if it has one."""

    name: str
    images: int
    fpr: Figure | None
    fpr95: Figure
    auroc: Figure
    aupr: Figure

    @classmethod
    def of(
        cls, name: str, known: Floats, scores: Floats, accepted: NDArray[np.bool_] | None
    ) -> Self:
        fpr95, auroc, aupr = map(Figure.of, separation(known, scores))
        fpr = None if accepted is None else Figure.share_of(accepted)
        return cls(name=name, images=len(scores), fpr=fpr, fpr95=fpr95, auroc=auroc, aupr=aupr)


class UnknownSet(UnknownFigures):
    """The figures of a set of unknown images. Its class means are unweighted, as NINCO's are."""

    class_mean_fpr95: float
    class_mean_auroc: float
    classes: list[UnknownFigures]


class Setting(BaseModel):
    """What the gate accepts if asked for another TPR. `fpr` has a figure for each unknown set."""

    target_tpr: float
    tpr: Figure
    fpr: list[Figure]


class DetectorResult(BaseModel):
    """One detector of `--compare`. `note` says why it does not apply, or what it stands for."""

    detector: str
    note: str = ""
    tpr: Figure | None = None
    unknown: list[UnknownSet] = []

    def rank(self, target_tpr: float, place: int | None = None) -> tuple[int, float, float]:
        """Return a sort key: the share of unknown images that such a gate would let through.

        Detectors that clearly miss the TPR come after those that keep it, then those without a
        sound threshold. `place` picks one unknown set in place of the mean of all.
        """
        sets = self.unknown if place is None else self.unknown[place : place + 1]
        fpr95 = float(np.mean([each.fpr95.value for each in sets] or [np.inf]))
        if not self.tpr:
            return 2, fpr95, 0
        served = float(np.mean([each.fpr.value for each in sets if each.fpr]))
        return int(self.tpr.high < target_tpr - TOLERATED_SHORTFALL), served, fpr95


class Evaluation(BaseModel):
    """What `oodgate.evaluate` finds. It prints as tables, and its shares run from 0 to 1.

    Attributes:
        gate: The gate's id.
        detector: The name of the detector that decides.
        target_tpr: The share of known images that the gate was set to accept.
        thresholds: Each label's threshold.
        known: The figures of the known images, as a whole and by class.
        degraded: Those of a sample of the known images: as it is, and then with each fault.
        unknown: The figures of each set of unknown images.
        settings: What the gate would accept at other TPRs.
        comparison: Each detector's figures, if they were compared, with the best first.
        differences: Sentences on unknown sets whose files are unlike the known ones.
        skipped: The files that were left out, under the reason for it.
    """

    gate: str
    detector: str
    target_tpr: float
    thresholds: dict[str, float]
    known: KnownSet
    degraded: list[KnownFigures]
    unknown: list[UnknownSet]
    settings: list[Setting]
    comparison: list[DetectorResult]
    differences: list[str]
    skipped: dict[str, list[str]]

    def __str__(self) -> str:
        from oodgate.evaluation.tables import as_text

        return as_text(self)
