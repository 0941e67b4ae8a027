"""Out-of-distribution maths on feature arrays. Every score is higher for more familiar rows.

Scoring needs NumPy alone; SciPy and scikit-learn are imported by the functions that fit.
"""

from oodgate_detectors.detector import Detector, LogitDetector, fitter
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.methods.mahalanobis import MahalanobisPlusPlus
from oodgate_detectors.methods.openmax import OpenMax
from oodgate_detectors.registry import DETECTORS, detector_named
from oodgate_detectors.selection import choose_detector, foresee
from oodgate_detectors.stats.calibration import Calibration, ClassCalibration, rows_needed
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.gaussians import Moments
from oodgate_detectors.stats.head import Head
from oodgate_detectors.stats.metrics import Estimate, Separation, roc_curve, separation, share
from oodgate_detectors.stats.probabilities import fit_temperature, softmax
from oodgate_detectors.stats.rows import Rows
from oodgate_detectors.stats.weibulls import Weibulls
from oodgate_detectors.training.training import Training
from oodgate_detectors.training.trials import Showing

__all__ = [
    "DETECTORS",
    "Calibration",
    "ClassCalibration",
    "Detector",
    "DetectorError",
    "Estimate",
    "Head",
    "LogitDetector",
    "MahalanobisPlusPlus",
    "Metric",
    "Moments",
    "OpenMax",
    "Rows",
    "Separation",
    "Showing",
    "Training",
    "Weibulls",
    "choose_detector",
    "detector_named",
    "fit_temperature",
    "fitter",
    "foresee",
    "roc_curve",
    "rows_needed",
    "separation",
    "share",
    "softmax",
]
