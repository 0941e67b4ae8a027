"""Mahalanobis++ (Müller and Hein, ICML 2025)."""

from dataclasses import dataclass

import numpy as np

from oodgate_detectors.distance_detector import DistanceDetector
from oodgate_detectors.stats.arrays import Floats
from oodgate_detectors.stats.gaussians import inflation
from oodgate_detectors.training.training import Split, Training, gather


@dataclass(frozen=True, eq=False)
class MahalanobisPlusPlus(DistanceDetector):
    """`-min_c (u - m_c)' P (u - m_c)`. Shrinkage 0 is the paper's estimator."""

    name = "mahalanobis++"

    @staticmethod
    def rule(distances: Floats) -> Floats:
        return np.asarray(-distances.min(axis=1))

    def held_out_scores(self, training: Training) -> Floats:
        return gather(training.held_out, lambda split: self.rule(self.distances_of(split)))

    def distances_of(self, split: Split) -> Floats:
        """The held-out rows' (n, K) squared distances, on the scale of a fit to all the data."""
        training, rows = split
        distances = self.space(training).distances(rows.features)(self.options["shrinkage"])
        return distances * (inflation(training.whole.counts) / inflation(training.counts))
