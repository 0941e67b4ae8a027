import numpy as np
import pytest

from oodgate.gate.blanks import BlankRule, flat_colours
from oodgate.images.tone import tone


def frame(colour, noise=2):
    pixels = np.random.default_rng(0).normal(colour, noise, (160, 160, 3))
    return tone(pixels.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("colour", "kept"),
    [
        ((50, 80, 100), True),
        ((30, 70, 75), True),
        ((70, 70, 70), False),
        ((0, 0, 0), False),
        ((110, 60, 40), False),
    ],
)
def test_a_blank_frame_needs_the_colour_of_a_fitted_one(colour, kept):
    sea = BlankRule(flat_colours(frame((40, 70, 90))), ceiling=-9)
    assert sea.apply(np.ones(1), frame(colour)).tolist() == [1 if kept else -9]


def test_a_picture_is_neither_flat_nor_blank(photo):
    picture = tone(np.asarray(photo))
    rule = BlankRule(flat_colours(picture), ceiling=-9)
    assert rule.apply(np.ones(2), np.vstack([picture, frame(128)])).tolist() == [1, -9]
