"""Detectors that are a rule on the Mahalanobis distances, and the choice of their shrinkage."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from oodgate_detectors.detector import Detector, fitter
from oodgate_detectors.options import Share
from oodgate_detectors.stats.arrays import Array, Floats, feature_rows
from oodgate_detectors.stats.distance import Metric
from oodgate_detectors.stats.gaussians import ClassGaussians
from oodgate_detectors.training.fold import Embed
from oodgate_detectors.training.training import Training
from oodgate_detectors.training.trials import Showing, Trial, trials

Rule: TypeAlias = Callable[[Floats], Floats]

SHRINKAGES = (0.03, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
USUAL_SHRINKAGE = 0.9
# The share of far rows that a choice may let through beyond its reference.
FAR_SLACK = 0.05


class Space(NamedTuple):
    """Gaussians, and the map from features to the rows that they describe."""

    gaussians: ClassGaussians
    embed: Embed

    def distances(self, features: Array) -> Callable[[float], Floats]:
        """Return a function from a shrinkage to the features' (n, K) squared distances."""
        return partial(self.gaussians.distances, self.gaussians.project(self.embed(features)))


class Choice(NamedTuple):
    """A chosen shrinkage.

    Attributes:
        shrinkage: The amount, from 0 to 1.
        showing: Its result on left-out classes, or None if there were too few classes to try.
        worst_far: The largest share of far rows that any of the tried amounts accepted.
    """

    shrinkage: float
    showing: Showing | None
    worst_far: float = 0


@dataclass(frozen=True, eq=False)
class DistanceDetector(Detector):
    """A detector whose score is a function, `rule`, of the Mahalanobis distances to the classes.

    Attributes:
        unit: Whether features are scaled to length one first.
        compares_classes: Whether the rule needs at least two classes.
        metric: The class means and the precision matrix.
    """

    unit: ClassVar[bool] = True
    compares_classes: ClassVar[bool] = False

    metric: Metric

    @classmethod
    @fitter
    def fit(cls, training: Training, *, shrinkage: Share | None = None) -> Self:
        """Fit the class means and their shared covariance.

        Args:
            training: The known images' features and labels.
            shrinkage: How far the covariance moves toward a multiple of the identity, from 0 to 1.
                None takes `training.shrinkage`, or else chooses it by leaving classes out.
        """
        shrinkage = cls.resolve_shrinkage(training, shrinkage)
        return cls(training.metric(shrinkage, unit=cls.unit), options={"shrinkage": shrinkage})

    @classmethod
    def resolve_shrinkage(cls, training: Training, shrinkage: float | None = None) -> float:
        """Return the shrinkage that a fit will use.

        Args:
            training: The known images' features and labels.
            shrinkage: The amount asked for. None takes `training.shrinkage`, or else chooses one.
        """
        if cls.compares_classes:
            cls._require_classes(training)
        given = training.shrinkage if shrinkage is None else shrinkage
        return choose_shrinkages(training, [cls])[0].shrinkage if given is None else given

    @classmethod
    def space(cls, training: Training) -> Space:
        """Return the Gaussians that this detector measures under, and its map of the features.

        Args:
            training: The known images' features and labels.
        """
        return Space(training.gaussians(unit=cls.unit), partial(feature_rows, unit=cls.unit))

    @classmethod
    def rule_under(cls, training: Training) -> Callable[[float], Rule]:
        """Return a function from a shrinkage to the rule, so that trials need no whole fit.

        Args:
            training: The known images' features and labels.
        """
        return lambda _: cls.rule

    @staticmethod
    @abstractmethod
    def rule(distances: Floats) -> Floats:
        """Turn distances into one score for each row.

        Args:
            distances: The (n, K) squared distances to the class means.
        """

    def _score(self, features: Floats, logits: Floats | None) -> Floats:
        return self.rule(self.metric.distances(features))


def choose_shrinkages(training: Training, kinds: Sequence[type[DistanceDetector]]) -> list[Choice]:
    """Choose for each detector the shrinkage that accepts the fewest rows of left-out classes.

    An amount that accepts clearly more far rows than the strictest one is passed over.

    Args:
        training: The known images' features and labels.
        kinds: The detector classes. Those that are passed together share the trials' fits.
    """
    whole = training.whole
    chosen: dict[type[DistanceDetector], Choice] = whole.remember("choices", dict)
    if new := [kind for kind in kinds if kind not in chosen]:
        amounts = SHRINKAGES if whole.shrinkage is None else [whole.shrinkage]
        rounds = [[_try(trial, kind, amounts) for kind in new] for trial in trials(whole)]
        for place, kind in enumerate(new):
            by_amount = zip(*(showings[place] for showings in rounds), strict=True)
            chosen[kind] = _choose(amounts, list(map(Showing.pooled, by_amount)))
    return [chosen[kind] for kind in kinds]


def _choose(amounts: Sequence[float], showings: Sequence[Showing]) -> Choice:
    if not showings:
        return Choice(min(amounts, key=lambda amount: abs(amount - USUAL_SHRINKAGE)), None)
    leaks = [showing.far for showing in showings]
    # Classes far apart tie at no false accepts, which says nothing against the usual amount.
    amount, showing = min(
        (
            pair
            for pair in zip(amounts, showings, strict=True)
            if pair[1].far <= min(leaks) + FAR_SLACK
        ),
        key=lambda pair: (pair[1].near, abs(pair[0] - USUAL_SHRINKAGE)),
    )
    return Choice(amount, showing, max(leaks))


def _try(trial: Trial, kind: type[DistanceDetector], amounts: Sequence[float]) -> list[Showing]:
    training, known, unknown = trial
    features = np.concatenate([rows.features for rows in (known, unknown, training.far) if rows])
    distances, rule = kind.space(training).distances(features), kind.rule_under(training)
    ends = np.cumsum([len(known), len(unknown)])
    return [Showing.of(unknown.labels, *np.split(rule(a)(distances(a)), ends)) for a in amounts]
