"""Rejecting blank frames by their pixels.

Features cannot always do it: to a backbone, a grey frame with a little noise is a calm sea.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodgate.images.tone import COLOUR, CONTRAST, FLAT_CONTRAST, Tones
from oodgate_detectors.stats.arrays import Floats

BLANK_CONTRAST = 1.5
COLOUR_STEP = 2
# Tint is a colour less its brightness. The weaker two tints are, the nearer they have to be.
SAME_BRIGHTNESS, SAME_TINT, SAME_TINT_SHARE = 28, 2, 0.5


def flat_colours(tones: Tones) -> NDArray[np.float32]:
    """Return the distinct colours, rounded, of the flat images among these."""
    colours = tones[tones[:, CONTRAST] < FLAT_CONTRAST, COLOUR]
    return np.unique(np.rint(colours / COLOUR_STEP) * COLOUR_STEP, axis=0)


@dataclass(frozen=True, eq=False)
class BlankRule:
    """A blank frame scores at most `ceiling`, unless a fitted flat image had about its colour."""

    colours: NDArray[np.float32]
    ceiling: float

    def apply(self, scores: Floats, tones: Tones) -> Floats:
        scores = scores.copy()
        for row in np.flatnonzero(tones[:, CONTRAST] < BLANK_CONTRAST):
            if not self._was_fitted(tones[row, COLOUR]):
                scores[row] = min(scores[row], self.ceiling)
        return scores

    def _was_fitted(self, colour: NDArray[np.float32]) -> bool:
        brightness = self.colours.mean(axis=1)
        tints = self.colours - brightness[:, None]
        tint = colour - colour.mean()
        strengths = np.abs(tints).max(axis=1) + np.abs(tint).max()
        same_tint = np.abs(tints - tint).max(axis=1) <= SAME_TINT + SAME_TINT_SHARE * strengths
        return bool((same_tint & (np.abs(brightness - colour.mean()) <= SAME_BRIGHTNESS)).any())
