"""Choosing one white level for all the 16-bit files of a dataset."""

from collections.abc import Iterable

from oodgate.errors import ImageError
from oodgate.images.depth import FULL_RANGE, WHITE_LEVELS, Samples
from oodgate.images.formats.png import is_deep_png
from oodgate.images.formats.signatures import SIGNATURES
from oodgate.images.limits import process_budget
from oodgate.images.opening import opened
from oodgate.images.preprocessing import WhiteLevel
from oodgate.images.sources import read_file
from oodgate.options import FilePath

MOST_EXAMINED = 200
STRAY_SHARE = 0.1


def choose_white_level(paths: Iterable[FilePath]) -> WhiteLevel | None:
    """Return the lowest level that holds the deep files, apart from their hot pixels.

    Files whose level is evident do not count, and the result is None if no others are left. Nor do
    a few full-range files count, if none lies just below them: they come from another source, keep
    their own scale anyway, and would turn the others black.
    """
    candidates = list(paths)
    examined = candidates[:: len(candidates) // MOST_EXAMINED + 1]
    levels = [level for path in examined if (level := _open_level(path))]
    if levels.count(FULL_RANGE) <= STRAY_SHARE * len(levels) and WHITE_LEVELS[-2] not in levels:
        levels = [level for level in levels if level != FULL_RANGE]
    return max(levels, default=None)


def may_be_deep(head: bytes) -> bool:
    """Say from a file's first bytes whether it may have more than 8 bits a channel."""
    return bool(
        SIGNATURES["TIFF"].match(head) or (SIGNATURES["PNG"].match(head) and is_deep_png(head))
    )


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
