"""Deciding whether to tune. Each function returns the reason not to, or None."""

from collections import Counter

import numpy as np

from oodgate.backbone.lookup import linear_head
from oodgate.backbone.spec import Backbone, ResolvedBackbone
from oodgate.datasets.dataset import Dataset
from oodgate.errors import DataError
from oodgate.fitting.fit_options import FitOptions
from oodgate.fitting.training_set import TrainingSet
from oodgate.fitting.tuning.recipe import MOST_IMAGES
from oodgate.options import argument
from oodgate_detectors import softmax

FEWEST_CLASSES, FEWEST_A_CLASS = 3, 25
# The backbone knows a class if its own head gives the images one label with this mean probability.
KNOWN_FROM = 0.5
CHECKED_IMAGES = 1000


def reason_before_reading(
    plain: ResolvedBackbone, train: Dataset, asked: FitOptions, *, own_head: bool
) -> str | None:
    """Judge by the options and the number of files, and refuse to force what cannot be done."""
    sizes = Counter(sample.label for sample in train.samples)
    if asked.tune is False:
        return "as asked"
    if own_head or len(sizes) == 1 or len(sizes) > MOST_IMAGES // 2:
        reason = (
            "the backbone has a head for these classes"
            if own_head
            else "there is one class"
            if len(sizes) == 1
            else f"there are over {MOST_IMAGES // 2} classes"
        )
        if asked.tune:
            raise DataError(
                f"the backbone cannot be tuned, since {reason}: leave out {argument('tune', True)}"
            )
        return f"since {reason}"
    if asked.tune:
        return None
    if plain.custom:
        return "since its weights are your own"
    if asked.detector.shrinkage == 0:
        return "since a shrinkage of 0 asks for the published method"
    if not FEWEST_CLASSES <= len(sizes) <= MOST_IMAGES // FEWEST_A_CLASS:
        return f"since tuning is for {FEWEST_CLASSES} to {MOST_IMAGES // FEWEST_A_CLASS} classes"
    return _too_thin(list(sizes.values()))


def reason_from_features(training_set: TrainingSet, backbone: Backbone) -> str | None:
    classes = training_set.train.dataset.classes(training_set.labels)
    _, firsts = np.unique(training_set.photos, return_index=True)
    if reason := _too_thin(np.bincount(classes[firsts]).tolist()):
        return reason
    if not (head := linear_head(backbone)):
        return None
    rows = training_set.train.dataset.even_sample(CHECKED_IMAGES)
    features, (weight, bias) = training_set.train.outputs.features[rows], head
    if weight.shape[1] != features.shape[1]:
        return None
    probabilities, classes = softmax(features @ weight.T + bias), classes[rows]
    means = np.stack([probabilities[classes == each].mean(axis=0) for each in np.unique(classes)])
    # Each of the backbone's own classes counts only for the class of ours that it answers most.
    own = np.where(means == means.max(axis=0), means, 0).max(axis=1)
    return "since it already knows these classes" if np.median(own) >= KNOWN_FROM else None


def _too_thin(sizes: list[int]) -> str | None:
    if np.median(sizes) < FEWEST_A_CLASS:
        return f"since tuning needs {FEWEST_A_CLASS} different photos in most classes"
    return None
