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
    """OpenMax: moves probability to an unknown class when an image is far from the known ones.

    By default the score is `sum_c p_c (1 - a_c w_c)`, the probability that the known classes keep.
    Here `p` is the softmax of the logits. `w_c` is a Weibull CDF at the image's distance to the
    centroid of class c, fitted to the largest such distances among the class's held-out images.
    `a_c` is a weight for the class's rank, and is 1 unless the option `alpha` is set.

    Bendale and Boult, "Towards Open Set Deep Networks", CVPR 2016. The paper's form is
    `embedding="logits", distance="eucos", tail=20, alpha=10, weighting="logits", rule="top"`.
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
        """Fit each class's centroid and Weibull.

        Args:
            training: The known images' features and labels.
            embedding: Where distances are measured: in Mahalanobis++'s "whitened" space, among the
                "features", or among the "logits". The features may be any array, such as an earlier
                layer, if logits are given with them.
            distance: "euclidean", "cosine", or "eucos", which is Euclidean / 200 + cosine.
            tail: How many of a class's largest distances its Weibull is fitted to. None takes a
                quarter of them, but from 5 to 20.
            alpha: How many top classes are revised, with `a_c = (alpha + 1 - rank) / alpha`. None
                revises every class fully, since an image unlike every class has flat probabilities
                and would otherwise keep most of them.
            ranking: Whether `alpha` ranks the classes by "logit" or by the nearest "centroid".
            weighting: Whether "probabilities" or "logits" are moved to the unknown class. Moving
                logits inverts the score where they are negative.
            rule: "known" scores all the probability that the known classes keep. "top" scores the
                largest known probability, minus 1 if the unknown class is more probable.
        """
        located = cls._without_weibulls(training, {"embedding": embedding, "distance": distance})
        tails = [located._own_distances(training, split) for split in training.held_out]
        return located._with_weibulls(tails, tail)

    def probabilities(self, features: ArrayLike, logits: ArrayLike | None = None) -> Floats:
        """Return the (n, K + 1) probabilities, with the unknown class last.

        Args:
            features: The (n, d) features to score.
            logits: The (n, K) logits. They are needed only if the detector was fitted on logits
                without a head.
        """
        return self._in_blocks(self._probabilities, features, logits)

    def accepts(
        self, features: ArrayLike, logits: ArrayLike | None = None, *, threshold: float
    ) -> NDArray[np.bool_]:
        """Return whether each row is accepted by the paper's rule.

        A row is rejected if the unknown class wins, or if no known class reaches the threshold.

        Args:
            features: The (n, d) features to score.
            logits: The (n, K) logits. They are needed only if the detector was fitted on logits
                without a head.
            threshold: The probability that the top known class must reach.
        """
        return _top_unless_unknown(self.probabilities(features, logits)) >= max(threshold, 0)

    def held_out_scores(self, training: Training) -> Floats:
        """Score each fold with centroids and Weibulls that were fitted on the other folds.

        Args:
            training: The data that this detector was fitted on.
        """
        splits = training.held_out
        tails = {id(split): self._own_distances(training, split) for split in splits}

        def score(split: HeldOutRows) -> Floats:
            others = [rows for key, rows in tails.items() if key != id(split)]
            fitted = tails[id(split)].fitted._with_weibulls(others, self.options["tail"])
            return replace(fitted, options=self.options, shape=self.shape).score_rows(split.rows)

        return gather(splits, score)

    @classmethod
    def _without_weibulls(cls, training: Training, options: Mapping[str, Any]) -> Self:
        """Fit only the centroids. A class with no rightly classified row uses all of its rows."""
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
