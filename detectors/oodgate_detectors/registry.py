"""Every detector, by name."""

from collections.abc import Mapping

from oodgate_detectors.detector import Detector
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.methods.blend import Blend, Counterexamples
from oodgate_detectors.methods.cosine import Cosine, Mcm, Ssc
from oodgate_detectors.methods.fdbd import Fdbd
from oodgate_detectors.methods.learned import Learned, LearnedPlus
from oodgate_detectors.methods.logits import Energy, Gen, KlMatching, MaxLogit, Msp
from oodgate_detectors.methods.mahalanobis import (
    Mahalanobis,
    MahalanobisPlusPlus,
    RelativeMahalanobis,
    RelativeMahalanobisPlusPlus,
)
from oodgate_detectors.methods.margin import Contrast, Margin
from oodgate_detectors.methods.nan import Nan
from oodgate_detectors.methods.neighbours import Knn, NnGuide
from oodgate_detectors.methods.openmax import OpenMax
from oodgate_detectors.methods.shaping import AshB, AshS, React, Scale
from oodgate_detectors.methods.subspace import Neco, Vim

# Reports and help texts list the detectors in this order.
_CLASSES: tuple[type[Detector], ...] = (
    MahalanobisPlusPlus,
    Blend,
    Counterexamples,
    Contrast,
    Margin,
    OpenMax,
    Learned,
    LearnedPlus,
    Mahalanobis,
    RelativeMahalanobis,
    RelativeMahalanobisPlusPlus,
    Msp,
    MaxLogit,
    Energy,
    KlMatching,
    Gen,
    React,
    AshS,
    AshB,
    Scale,
    Vim,
    Neco,
    Fdbd,
    Nan,
    Knn,
    NnGuide,
    Cosine,
    Mcm,
    Ssc,
)
DETECTORS: Mapping[str, type[Detector]] = {kind.name: kind for kind in _CLASSES}


def detector_named(name: str) -> type[Detector]:
    """Return the detector class with this name.

    Args:
        name: A key of `DETECTORS`, such as "mahalanobis++".

    Raises:
        DetectorError: No detector has this name. The message lists those that exist.
    """
    if name not in DETECTORS:
        raise DetectorError(f"there is no detector {name!r}: choose from {', '.join(DETECTORS)}")
    return DETECTORS[name]
