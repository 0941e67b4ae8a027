"""The energy score."""

from dataclasses import dataclass

from oodgate_detectors.detector import LogitDetector
from oodgate_detectors.stats.arrays import Floats
from oodgate_detectors.stats.probabilities import energy


@dataclass(frozen=True, eq=False)
class Energy(LogitDetector):
    """`E`."""

    name = "energy"

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return energy(self._logits(features, logits))
