"""Noticing that unknown images differ from the known ones as files, which a gate can tell too."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median

from oodgate.datasets.dataset import Dataset
from oodgate.errors import ImageError
from oodgate.images.formats.signatures import identify
from oodgate.images.opening import opened
from oodgate.images.sources import read_file
from oodgate.terminal import printable

MOST_EXAMINED = 100
# The percentage of files that would have to change their format for two sets to match.
MOST_FORMAT_GAP = 40
MOST_SIZE_RATIO = 1.5


def file_differences(known: Dataset, unknown: Sequence[Dataset]) -> Iterator[str]:
    """Yield a sentence for each unknown set whose format or size is not the known set's."""
    known_formats, known_side = _examine(known)
    for dataset in unknown:
        formats, side = _examine(dataset)
        found = []
        if sum((formats - known_formats).values()) > MOST_FORMAT_GAP:
            found.append(f"are {_named(formats)}, not {_named(known_formats)}")
        if max(side / known_side, known_side / side) >= MOST_SIZE_RATIO:
            found.append(f"have a shorter side of about {side:.0f} px, not {known_side:.0f} px")
        if found:
            yield (
                f"Unlike the known images, those in {printable(str(dataset.root))} "
                f"{', and '.join(found)}. That alone can get them rejected, so the FPR may be "
                "higher on unknown images from your own camera."
            )


def _examine(dataset: Dataset) -> tuple[Counter[str], float]:
    """Return the percentage of a sample's files in each format, and their median shorter side."""
    names, sides = [], []
    for sample in sorted(dataset.samples, key=lambda it: it.content_hash)[:MOST_EXAMINED]:
        with suppress(ImageError), opened(content := read_file(sample.path)) as frame:
            names.append(identify(content))
            sides.append(min(frame.size))
    shares = {name: 100 * count // len(names) for name, count in Counter(names).items()}
    return Counter(shares), median(sides or [1])


def _named(formats: Counter[str]) -> str:
    return " and ".join(f"{share}% {name}" for name, share in formats.most_common(2))
