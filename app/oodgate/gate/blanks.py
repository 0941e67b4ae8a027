"""Rejecting blank frames by their pixels.

Features cannot always do it: to a backbone, a grey frame with a little noise is a calm sea.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodgate.images.tone import COLOUR, CONTRAST, FLAT_CONTRAST, Tones
from oodgate_detectors.stats.arrays import Floats

BLANK_CONTRAST = 1.5
COLOUR_STEP, SAME_COLOUR = 8, 28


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
        blank = tones[:, CONTRAST] < BLANK_CONTRAST
        if not blank.any():
            return scores
        gaps = np.abs(tones[blank, None, COLOUR] - self.colours).max(axis=2, initial=0)
        blank[blank] = (gaps > SAME_COLOUR).all(axis=1)
        return np.where(blank, np.minimum(scores, self.ceiling), scores)
