"""Out-of-distribution maths on feature arrays. Every score is higher for more familiar rows.

Scoring needs NumPy alone; SciPy is imported by the functions that fit.
"""

from oodgate_detectors.calibration import Calibration, rows_needed
from oodgate_detectors.discriminant import LinearDiscriminant
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.folds import Folds, assign_folds
from oodgate_detectors.gaussians import OutOfFold
from oodgate_detectors.mahalanobis import MahalanobisPlusPlus
from oodgate_detectors.openmax import OpenMax
from oodgate_detectors.probabilities import fit_temperature, softmax
from oodgate_detectors.shrinkage import choose_head_shrinkage, choose_shrinkage

__all__ = [
    "Calibration",
    "DetectorError",
    "Folds",
    "LinearDiscriminant",
    "MahalanobisPlusPlus",
    "OpenMax",
    "OutOfFold",
    "assign_folds",
    "choose_head_shrinkage",
    "choose_shrinkage",
    "fit_temperature",
    "rows_needed",
    "softmax",
]
