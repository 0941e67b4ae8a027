"""Choosing one white level for all the 16-bit files of a dataset."""

from collections import Counter
from collections.abc import Collection

from oodgate.errors import ImageError
from oodgate.vision.depth import FULL_RANGE, WHITE_LEVELS, Samples
from oodgate.vision.formats import HEAD_LENGTH, identify
from oodgate.vision.opening import opened, room_for
from oodgate.vision.preprocessing import WhiteLevel
from oodgate.vision.sources import FilePath, read_file

PNG_DEPTH = slice(24, 25)
STRAY_SHARE = 0.1


def choose_white_level(paths: Collection[FilePath]) -> WhiteLevel | None:
    """The lowest level that holds all files that leave theirs open, or None if there are none.

    A few full-range files with nothing just below them are strays from another source. They keep
    their own scale anyway, and would turn the others black.
    """
    counts: Counter[WhiteLevel] = Counter()
    for path in paths:
        if level := _open_level(path):
            counts[level] += 1
        if counts[FULL_RANGE] > STRAY_SHARE * len(paths):
            return FULL_RANGE
    if WHITE_LEVELS[-2] not in counts:
        del counts[FULL_RANGE]
    return max(counts, default=None)


def _open_level(path: FilePath) -> WhiteLevel | None:
    try:
        head = read_file(path, HEAD_LENGTH)
        name = identify(head)
        if name != "TIFF" and (name, head[PNG_DEPTH]) != ("PNG", bytes([16])):
            return None
        with opened(read_file(path)) as frame:
            if not frame.deep:
                return None
            with room_for(frame):
                samples = frame.load().pixels
                assert isinstance(samples, Samples)
                return None if samples.evident_level else samples.lowest_level
    except ImageError:  # The fit reports such a file when it comes to it.
        return None
