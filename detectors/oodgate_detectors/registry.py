"""Every detector, by name."""

from collections.abc import Mapping
from importlib import import_module

from oodgate_detectors.detector import Detector
from oodgate_detectors.errors import DetectorError

# A file in `methods`, and the class in it.
_HOMES = (
    ("mahalanobis_plus_plus", "MahalanobisPlusPlus"),
    ("contrast", "Contrast"),
    ("margin", "Margin"),
    ("openmax", "OpenMax"),
    ("learned", "Learned"),
    ("learned_plus", "LearnedPlus"),
    ("mahalanobis", "Mahalanobis"),
    ("relative_mahalanobis", "RelativeMahalanobis"),
    ("relative_mahalanobis_plus_plus", "RelativeMahalanobisPlusPlus"),
    ("msp", "Msp"),
    ("max_logit", "MaxLogit"),
    ("energy", "Energy"),
    ("kl_matching", "KlMatching"),
    ("gen", "Gen"),
    ("react", "React"),
    ("ash_s", "AshS"),
    ("ash_b", "AshB"),
    ("scale", "Scale"),
    ("vim", "Vim"),
    ("neco", "Neco"),
    ("fdbd", "Fdbd"),
    ("nan", "Nan"),
    ("knn", "Knn"),
    ("nnguide", "NnGuide"),
    ("cosine", "Cosine"),
    ("mcm", "Mcm"),
    ("ssc", "Ssc"),
)
_CLASSES = (getattr(import_module(f"{__package__}.methods.{file}"), name) for file, name in _HOMES)
DETECTORS: Mapping[str, type[Detector]] = {kind.name: kind for kind in _CLASSES}


def detector_named(name: str) -> type[Detector]:
    if name not in DETECTORS:
        raise DetectorError(f"there is no detector {name!r}: choose from {', '.join(DETECTORS)}")
    return DETECTORS[name]
