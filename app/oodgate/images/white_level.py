"""Choosing one white level for all the 16-bit files of a dataset."""

from collections.abc import Iterable

from oodgate.errors import ImageError
from oodgate.images.depth import FULL_RANGE, WHITE_LEVELS, Samples
from oodgate.images.formats.png import is_deep_png
from oodgate.images.formats.signatures import HEAD_LENGTH, identify
from oodgate.images.limits import process_budget
from oodgate.images.opening import opened
from oodgate.images.preprocessing import WhiteLevel
from oodgate.images.sources import FilePath, read_file

MOST_EXAMINED = 200
STRAY_SHARE = 0.1


def choose_white_level(paths: Iterable[FilePath]) -> WhiteLevel | None:
    """The lowest level that holds the files that leave theirs open, or None if there are none.

    A few full-range files with nothing just below them are strays from another source. They keep
    their own scale anyway, and would turn the others black.
    """
    candidates = [path for path in paths if _may_be_deep(path)]
    examined = candidates[:: len(candidates) // MOST_EXAMINED + 1]
    levels = [level for path in examined if (level := _open_level(path))]
    if levels.count(FULL_RANGE) <= STRAY_SHARE * len(levels) and WHITE_LEVELS[-2] not in levels:
        levels = [level for level in levels if level != FULL_RANGE]
    return max(levels, default=None)


def _may_be_deep(path: FilePath) -> bool:
    try:
        head = read_file(path, HEAD_LENGTH)
        name = identify(head)
    except ImageError:  # The fit reports such a file when it comes to it.
        return False
    return name == "TIFF" or (name == "PNG" and is_deep_png(head))


def _open_level(path: FilePath) -> WhiteLevel | None:
    try:
        with opened(read_file(path)) as frame:
            if not frame.deep:
                return None
            with process_budget().reserve(frame.memory()):
                samples = frame.load()
                assert isinstance(samples, Samples)
                return None if samples.evident_level else samples.lowest_level
    except ImageError:
        return None
