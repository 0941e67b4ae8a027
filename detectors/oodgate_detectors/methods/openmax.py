"""OpenMax (Bendale and Boult, CVPR 2016)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodgate_detectors.detector import LogitDetector, fitter
from oodgate_detectors.errors import DetectorError
from oodgate_detectors.methods.mahalanobis import MahalanobisPlusPlus
from oodgate_detectors.options import Count
from oodgate_detectors.stats.arrays import (
    Floats,
    Ints,
    class_means,
    cosines,
    feature_rows,
    squared_distances,
)
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.probabilities import softmax
from oodgate_detectors.stats.weibulls import Weibulls
from oodgate_detectors.training.training import HeldOutRows, Training, gather

# The paper's weight for the Euclidean part of its mixed distance.
EUCLIDEAN_DIVISOR = 200


@dataclass(frozen=True, eq=False)
class OpenMax(LogitDetector):
    """Moves a share `a_c w_c` of each class to an unknown class, and scores what is left.

    `w_c` is the CDF, at the `distance` to class c's centroid in an `embedding`, of a Weibull on
    the `tail` largest held-out ones. With `alpha`, `a_c` falls from 1 to 0 over that many top
    classes in a `ranking`. Without, it is 1 for all: an image unlike every class has flat
    probabilities, and would keep most of them. `weighting="logits"` is the paper's form, which
    inverts where logits are negative.

    The `features` embedding may be any array, such as an earlier layer, if logits come with it.
    With `rule="top"` the score is the top known probability, less 1 where the unknown class wins.
    """

    name = "openmax"
    learns_from_held_out = True

    metric: Metric | None
    centroids: Floats
    weibulls: Weibulls | None

    @classmethod
    @fitter
    def fit(
        cls,
        training: Training,
        *,
        embedding: Literal["whitened", "features", "logits"] = "whitened",
        distance: Literal["euclidean", "cosine", "eucos"] = "euclidean",
        tail: Count | None = None,
        alpha: Count | None = None,
        ranking: Literal["logit", "centroid"] = "logit",
        weighting: Literal["probabilities", "logits"] = "probabilities",
        rule: Literal["known", "top"] = "known",
    ) -> Self:
        located = cls._without_weibulls(training, {"embedding": embedding, "distance": distance})
        tails = [located._own_distances(training, split) for split in training.held_out]
        return located._with_weibulls(tails, tail)

    def probabilities(self, features: ArrayLike, logits: ArrayLike | None = None) -> Floats:
        """(n, K + 1), with the unknown class last."""
        return self._in_blocks(self._probabilities, features, logits)

    def accepts(
        self, features: ArrayLike, logits: ArrayLike | None = None, *, threshold: float
    ) -> NDArray[np.bool_]:
        """The paper's rule: not where the unknown class wins, or all are under `threshold`."""
        return _top_unless_unknown(self.probabilities(features, logits)) >= max(threshold, 0)

    def held_out_scores(self, training: Training) -> Floats:
        """Each fold is scored by centroids and by tails that come from the others."""
        splits = training.held_out
        tails = {id(split): self._own_distances(training, split) for split in splits}

        def score(split: HeldOutRows) -> Floats:
            others = [rows for key, rows in tails.items() if key != id(split)]
            fitted = tails[id(split)].fitted._with_weibulls(others, self.options["tail"])
            return replace(fitted, options=self.options, shape=self.shape).score_rows(split.rows)

        return gather(splits, score)

    @classmethod
    def _without_weibulls(cls, training: Training, options: Mapping[str, Any]) -> Self:
        """All but the Weibulls."""
        if options["embedding"] == "whitened":
            metric = training.metric(MahalanobisPlusPlus.resolve_shrinkage(training))
            return cls(training.head, metric, metric.whitened_means, None, options=options)
        rows = training.sample
        logits = training.logits(rows)
        right = logits.argmax(axis=1) == rows.labels
        used = right | (np.bincount(rows.labels, right) == 0)[rows.labels]
        points = logits if options["embedding"] == "logits" else feature_rows(rows.features)
        centroids = class_means(points[used], rows.labels[used], training.class_count)
        return cls(training.head, None, centroids, None, options=options)

    def _own_distances(self, training: Training, split: HeldOutRows) -> "_OwnDistances":
        rows = split.rows
        fitted = (
            self
            if split.training is training
            else self._without_weibulls(split.training, self.options)
        )
        logits = split.training.logits(rows)
        own = fitted._distances(feature_rows(rows.features), logits)[range(len(rows)), rows.labels]
        return _OwnDistances(fitted, own, rows.labels, logits.argmax(axis=1))

    def _with_weibulls(self, parts: "list[_OwnDistances]", tail: int | None) -> Self:
        own, labels, predicted = map(
            np.concatenate, zip(*(part[1:] for part in parts), strict=True)
        )
        return replace(
            self, weibulls=Weibulls.fit(own, labels, predicted, len(self.centroids), tail)
        )

    def _distances(self, features: Floats, logits: Floats) -> Floats:
        points = logits if self.options["embedding"] == "logits" else features
        if self.metric:
            points = self.metric.whiten(features)
        euclidean = np.sqrt(squared_distances(points, self.centroids))
        if self.options["distance"] == "euclidean":
            return euclidean
        cosine = 1 - cosines(points, self.centroids)
        mixed = self.options["distance"] == "eucos"
        return cosine + euclidean / EUCLIDEAN_DIVISOR if mixed else cosine

    def _probabilities(self, features: Floats, logits: Floats | None) -> Floats:
        if self.weibulls is None:
            raise DetectorError("openmax lacks its Weibull parameters")
        logits = self._logits(features, logits)
        distances = self._distances(features, logits)
        doubts = self.weibulls.cdf(distances)
        if alpha := min(self.options["alpha"] or 0, len(self.centroids)):
            order = -logits if self.options["ranking"] == "logit" else distances
            ranks = order.argsort(axis=1, kind="stable").argsort(axis=1)
            doubts *= np.maximum(1 - ranks / alpha, 0)
        if self.options["weighting"] == "logits":
            return softmax(_with_unknown_class(logits, doubts))
        return _with_unknown_class(softmax(logits), doubts)

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        probabilities = self._probabilities(features, logits)
        if self.options["rule"] == "top":
            return _top_unless_unknown(probabilities)
        return np.asarray(probabilities[:, :-1].sum(axis=1))


class _OwnDistances(NamedTuple):
    """Held-out rows' distances to their own class, under a fit without them."""

    fitted: OpenMax
    own: Floats
    labels: Ints
    predicted: Ints


def _with_unknown_class(values: Floats, doubts: Floats) -> Floats:
    return np.column_stack([values * (1 - doubts), np.vecdot(values, doubts)])


def _top_unless_unknown(probabilities: Floats) -> Floats:
    top = probabilities[:, :-1].max(axis=1)
    return np.asarray(top - (probabilities[:, -1] > top))
