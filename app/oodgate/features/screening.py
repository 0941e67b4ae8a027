"""Finding the images that would mislead a fit: blank frames, and copies of other images.

A copy is found by two signatures of 256 bits. That of the pixels survives saving again, resizing,
flipping and turning. That of the features also survives a small crop or a change of colour.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product

import numpy as np
from numpy.typing import NDArray

from oodgate.datasets.dataset import Dataset
from oodgate.datasets.exports import original_name
from oodgate.errors import DataError
from oodgate.features.extractor import ImageFeatures
from oodgate.features.sketch import FREQUENCIES, sign_bits, stray_blanks
from oodgate_detectors.stats.arrays import Array, Floats, Ints, blocks, feature_rows

BITS = FREQUENCIES**2
PIXEL_BYTES, FEATURE_BYTES = slice(0, 32), slice(32, 64)
# A signature's lead is how many fewer bits differ than from the image's tenth nearest neighbour. A
# fixed limit would take the images of a fixed camera, which are all alike, for copies.
NEIGHBOUR = 10
# A clear lead of the pixels is enough. One of the features needs a weak lead of the pixels too.
CLEAR_LEAD, WEAK_LEAD = 55, 47
# Where nearly all of a set are copies, the rest are most likely copies that were missed.
LEAST_SHARE_LEFT = 0.2
USUAL_SPREAD, SPREAD_ROWS = 5, 100
COMPARED_PAIRS = 2**23
# Comparing is quadratic, and the versions of a photo have names that sort together.
MOST_GROUPED_ROWS = 4096

Bits = NDArray[np.uint8]


def without_blanks(images: ImageFeatures) -> ImageFeatures:
    blank = np.zeros(len(images.sketches), bool)
    for rows in images.dataset.class_rows().values():
        blank[rows] = stray_blanks(images.outputs.tones[rows])
    return images.without(blank, "a blank frame")


def signatures_of(images: ImageFeatures, labels: Sequence[str]) -> tuple[Bits, Ints, Floats]:
    """Return the images' signatures and classes, and the class centres that those refer to."""
    features, rows_of = images.outputs.features, images.dataset.class_rows()

    def centre(rows: Ints) -> Floats:
        sums = (feature_rows(features[rows[b]], unit=True).sum(axis=0) for b in blocks(len(rows)))
        return np.asarray(sum(sums) / len(rows))

    classes, centres = (
        images.dataset.classes(labels),
        np.stack([centre(rows_of[n]) for n in labels]),
    )
    return signatures(images, classes, centres), classes, centres


def signatures(images: ImageFeatures, classes: Ints, centres: Floats) -> Bits:
    """Return (n, 64) bytes. The features are taken relative to their class's centre."""
    # Gate files depend on these directions, and only the legacy generator is promised to stay.
    directions = np.random.RandomState(0).standard_normal((centres.shape[1], BITS))
    residuals = (
        feature_rows(images.outputs.features[block], unit=True) - centres[classes[block]]
        for block in blocks(len(classes))
    )
    bits = np.concatenate([np.packbits(rows @ directions > 0, axis=1) for rows in residuals])
    return np.hstack([sign_bits(images.sketches), bits])


def without_copies(
    images: ImageFeatures,
    labels: Sequence[str],
    fitted: Bits,
    fitted_classes: Ints,
    centres: Floats,
    needed: int = 1,
) -> ImageFeatures:
    """Leave out the copies of fitted images, or raise DataError if too few images would be left."""
    classes = images.dataset.classes(labels)
    bits, copied = signatures(images, classes, centres), np.zeros(len(classes), bool)
    for label in np.unique(classes):
        rows, known = np.flatnonzero(classes == label), fitted[fitted_classes == label]
        pixels = _leads(bits[rows, PIXEL_BYTES], known[:, PIXEL_BYTES], turn=True)
        features = _leads(bits[rows, FEATURE_BYTES], known[:, FEATURE_BYTES], turn=False)
        matches = (
            (p >= np.where(f >= CLEAR_LEAD, WEAK_LEAD, CLEAR_LEAD)) | np.isinf(f)
            for p, f in zip(pixels, features, strict=True)
        )
        copied[rows] = np.concatenate([block.any(axis=1) for block in matches])
    if copied.any() and np.sum(~copied) < max(needed, LEAST_SHARE_LEFT * len(copied)):
        raise DataError(
            f"{copied.sum()} of the {len(copied)} images in {images.dataset.root} are copies of "
            f"fitted images, such as {images.dataset.samples[copied.argmax()].path}, and score too "
            "well to tell anything: give images that were not fitted"
        )
    return images.without(copied, "a re-saved, resized or turned copy of a fitted image")


def photo_numbers(images: ImageFeatures) -> Ints:
    """Number the images so that the versions of one photo, by name or by pixels, share a number."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    bits, links = sign_bits(images.sketches), [_named_alike(images.dataset)]
    for members in images.dataset.class_rows().values():
        for block in blocks(len(members), MOST_GROUPED_ROWS):
            rows = members[block]
            matches = np.concatenate(
                [lead >= CLEAR_LEAD for lead in _leads(bits[rows], bits[rows], turn=True)]
            )
            links.append(rows[np.array(matches.nonzero())])
    ends = np.hstack(links)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(bits), len(bits)))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _named_alike(dataset: Dataset) -> Ints:
    """Link each file to the first one that an export made from the same photo."""
    firsts: dict[tuple[str, str], int] = {}
    names = ((sample.label, original_name(sample.path)) for sample in dataset.samples)
    first = [
        firsts.setdefault((label, name), row) if name else row
        for row, (label, name) in enumerate(names)
    ]
    return np.array([np.arange(len(first)), first])


def _leads(some: Bits, known: Bits, *, turn: bool) -> Iterator[Array]:
    """Yield each known signature's lead for blocks of `some`, trying each `turn` of pixels.

    Features that are nearly equal have an infinite lead.
    """
    known_signs, neighbour = _signs(known), min(NEIGHBOUR, len(known) // 2)
    for block in blocks(len(some), 1 + COMPARED_PAIRS // len(known)):
        signs = _signs(some[block])
        agreement = reduce(
            np.maximum, (s @ known_signs.T for s in (_turned(signs) if turn else [signs]))
        )
        differing = (BITS - agreement) / 2
        usual = np.partition(differing, neighbour, axis=1)[:, neighbour, None]
        lead = usual - differing
        if turn:
            # In simple pictures, such as digits, many bits move together and chance leads are wide.
            middle, high = np.quantile(
                differing[:, :SPREAD_ROWS], [0.5, 0.85], axis=1, keepdims=True
            )
            lead *= USUAL_SPREAD / np.maximum(high - middle, USUAL_SPREAD)
        else:
            lead[differing <= usual / 10] = np.inf
        yield lead


def _signs(bits: Bits) -> NDArray[np.float32]:
    return np.unpackbits(bits, axis=1).astype(np.float32) * 2 - 1


def _turned(signs: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    """Yield all eight flips and turns: a flip negates the odd frequencies of its direction."""
    grid, kept = signs.reshape(-1, FREQUENCIES, FREQUENCIES), np.ones(FREQUENCIES, np.float32)
    flipped = np.resize(np.array([1, -1], np.float32), FREQUENCIES)
    for each, down, across in product((grid, grid.swapaxes(1, 2)), *[(kept, flipped)] * 2):
        yield (each * np.outer(down, across)).reshape(len(signs), -1)
