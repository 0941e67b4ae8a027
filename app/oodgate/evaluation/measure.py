"""Working out the figures of a scored set of images, as a whole and by class."""

import numpy as np

from oodgate.datasets.dataset import Dataset
from oodgate.evaluation.figures import KnownFigures, KnownSet, UnknownFigures, UnknownSet
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.gate import Gate
from oodgate.terminal import printable
from oodgate_detectors.stats.arrays import Floats, Ints
from oodgate_detectors.stats.metrics import point_figures


def known_set(gate: Gate, scored: ScoredImages) -> KnownSet:
    accepted, right = scored.accepted(gate.thresholds.own), scored.right(gate.info.labels)
    classes = [
        KnownFigures.of(label, accepted[rows], right[rows])
        for label, rows in scored.dataset.class_rows().items()
    ]
    return KnownSet(
        **dict(KnownFigures.of(_name(scored.dataset), accepted, right)), classes=classes
    )


def unknown_set(
    scored: ScoredImages, known: Floats, thresholds: Floats | None, *, by_class: bool
) -> UnknownSet:
    """Measure unknown images against the scores of `known` ones, and the thresholds if any."""
    scores, rows_of = scored.scores, scored.dataset.class_rows()
    accepted = None if thresholds is None else scored.accepted(thresholds)

    def figures(name: str, rows: Ints | slice) -> UnknownFigures:
        return UnknownFigures.of(
            name, known, scores[rows], None if accepted is None else accepted[rows]
        )

    fpr95, auroc, _ = np.mean([point_figures(known, scores[rows]) for rows in rows_of.values()], 0)
    return UnknownSet(
        **dict(figures(_name(scored.dataset), slice(None))),
        class_mean_fpr95=fpr95,
        class_mean_auroc=auroc,
        classes=[figures(label, rows) for label, rows in rows_of.items()] if by_class else [],
    )


def _name(dataset: Dataset) -> str:
    return printable(str(dataset.root))
