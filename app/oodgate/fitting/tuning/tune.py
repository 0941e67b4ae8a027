"""The stage of a fit that tunes the backbone, and keeps the threshold true of fresh images.

A tuned backbone has learned its images, and scores them far better than fresh ones. So the
held-out scores come from validation images, from a fold that a large set can spare, or else from
stand-in models that are each tuned without one fold.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oodgate.backbone.changes import with_changes
from oodgate.errors import BackboneError, first_line
from oodgate.features.extractor import progress_bar
from oodgate.fitting.fit_backbone import FitBackbone
from oodgate.fitting.fit_options import FitOptions
from oodgate.fitting.training_set import TrainingSet
from oodgate.fitting.tuning import recipe
from oodgate.fitting.tuning.decision import reason_from_features
from oodgate.fitting.tuning.fast import faster_backbone, with_smaller_input
from oodgate.fitting.tuning.models import TunedModels
from oodgate.options import argument
from oodgate.runtime.selection import takes_cuda, trains_in_bf16
from oodgate_detectors import Rows, Training, rows_needed
from oodgate_detectors.stats.arrays import Ints
from oodgate_detectors.training.training import StandIn

# Folds are held out until this many images are, or three folds. A high TPR may need more.
HELD_OUT_IMAGES, MOST_HELD_OUT_FOLDS = 250, 3
# The tuned backbone is dropped if it loses labels by this many standard errors.
CLEARLY_WORSE = 1.3


@dataclass(frozen=True, eq=False)
class Basis:
    """What a gate is fitted on: a running backbone and its features. `note` tells of tuning."""

    backbone: FitBackbone
    training_set: TrainingSet
    training: Training
    note: str = ""


def tune_backbone(frozen: Basis, asked: FitOptions) -> Basis:
    """Return the basis under a tuned backbone if that helps, or else under a frozen one."""
    reason, plain = frozen.backbone.frozen_because, frozen.backbone.plain
    if not (reason or asked.tune):
        reason = reason_from_features(frozen.training_set, plain.backbone)
    if not reason:
        try:
            tuned = _tuned(frozen, asked)
        except _UntunableError as error:
            if asked.tune:
                raise BackboneError(
                    f"the backbone cannot be tuned ({error}): leave out {argument('tune', True)}"
                ) from error
            reason = f"since it cannot be tuned ({error})"
        else:
            before, after = _rightly_labelled(frozen, tuned)
            change = (
                f"{after.mean():.1%} of {len(after)} held-out images rightly, against "
                f"{before.mean():.1%} untuned"
            )
            if asked.tune or before.sum() - after.sum() <= CLEARLY_WORSE * np.sqrt(
                np.sum(before != after)
            ):
                return replace(tuned, note=f"{tuned.note}; it labels {change}")
            reason = f"since the tuned one labelled {change}"
    if not frozen.backbone.frozen_because:
        faster = frozen.backbone.made_faster(frozen.training_set.train.dataset, asked)
        if faster is not frozen.backbone:
            again = frozen.training_set.extracted_by(faster.extractor)
            frozen = Basis(faster, again, again.training(asked.detector.shrinkage))
    training = frozen.training_set.with_degraded_copies(frozen.training, frozen.backbone.extractor)
    return replace(frozen, training=training, note=f"the backbone is not tuned, {reason}")


class _UntunableError(Exception):
    """The model's own code does not allow the way in which it is split or trained."""


def _tuned(frozen: Basis, asked: FitOptions) -> Basis:
    training_set, folds = frozen.training_set, frozen.training.folds.index
    held_out_folds = [] if training_set.val else _held_out_folds(folds, asked.tpr)
    if len(held_out_folds) == 1 or (held_out_folds and len(folds) > recipe.MOST_IMAGES):
        spared, train = np.isin(folds, held_out_folds), training_set.train
        if spared.mean() > 0.5:
            raise _UntunableError("too few images can be held out for so high a TPR")
        parts = (train.subset(np.flatnonzero(rows)) for rows in (~spared, spared))
        training_set, held_out_folds = replace(training_set, train=next(parts), val=next(parts)), []

    resolved = frozen.backbone.plain
    if not (asked.image_size or resolved.custom):
        share = recipe.FAST_SIDE_SHARE if asked.fast else recipe.SIDE_SHARE
        resolved = with_smaller_input(resolved, share, least_side=128)
    sample = training_set.train.dataset.subset(training_set.sample(recipe.MOST_IMAGES))
    outliers = (
        training_set.outliers.dataset.samples if training_set.outliers and held_out_folds else []
    )
    device = "cuda" if takes_cuda(asked.device) and asked.dtype != "int8" else "cpu"
    half = asked.dtype != "fp32" and trains_in_bf16(device)
    may_quantise = asked.fast or asked.dtype == "int8"
    kept = [np.flatnonzero(folds != fold) for fold in held_out_folds]
    try:
        with progress_bar(shown=asked.progress, counted=False) as bar:
            classes = sample.classes(training_set.labels)
            models = TunedModels(
                resolved.backbone, sample.samples, classes, outliers, device, half, bar
            )
            compared = may_quantise and bool(kept)
            models.plan([len(classes), *map(len, kept)], len(kept) + compared)
            features = list(map(models.features, kept))
            changes, in_float = models.final(features=compared)
    except (BackboneError, AssertionError, AttributeError, RuntimeError, TypeError) as error:
        raise _UntunableError(first_line(error)) from error

    resolved = replace(resolved, backbone=with_changes(resolved.backbone, changes), network=None)
    resolved = faster_backbone(
        resolved, sample, asked.device, asked.dtype, fast=asked.fast, resize=False
    )
    backbone = frozen.backbone.restarted(resolved, asked)
    training_set = replace(training_set, backbone_saw_train=bool(training_set.val)).extracted_by(
        backbone.extractor
    )
    training = training_set.with_degraded_copies(
        training_set.training(asked.detector.shrinkage), backbone.extractor
    )
    if kept:
        if in_float is not None:
            # The stand-ins run in float, so they get the rounding that int8 adds to each image.
            copies = backbone.extractor.extract(sample, logits=False, degraded=True)
            served = (training_set.train, copies, training_set.outliers)
            noise = np.concatenate([part.outputs.features for part in served if part]) - in_float
            features = [each + noise for each in features]
        training.hold_out_with(
            [_stand_in(training_set, asked, *pair) for pair in zip(kept, features, strict=True)]
        )
    side = resolved.backbone.preprocessing.width
    return Basis(
        backbone,
        training_set,
        training,
        f"the backbone's later half is tuned on {len(classes)} images at {side} px",
    )


def _held_out_folds(folds: Ints, tpr: float) -> list[int]:
    numbers, sizes = np.unique(folds, return_counts=True)
    usual = min(MOST_HELD_OUT_FOLDS, 1 + int(sizes.cumsum().searchsorted(HELD_OUT_IMAGES)))
    needed = 1 + int(sizes.cumsum().searchsorted(2 * rows_needed(tpr)))
    return [int(number) for number in numbers[: max(usual, needed)]]


def _stand_in(
    training_set: TrainingSet, asked: FitOptions, kept: Ints, features: NDArray[np.float32]
) -> StandIn:
    classes = training_set.train.dataset.classes(training_set.labels)
    clean, degraded, strange = np.split(features, [len(classes), 2 * len(classes)])
    rows, outliers = Rows.of(clean, classes), training_set.outlier_rows()
    return StandIn(
        rows[kept],
        Rows.of(degraded, classes)[kept if asked.detector.shrinkage != 0 else kept[:0]],
        rows[np.setdiff1d(rows.index, kept)],
        outliers and replace(outliers, features=strange),
    )


def _rightly_labelled(*bases: Basis) -> list[NDArray[np.bool_]]:
    """Say for each basis which of the images that all of them hold out get their true label."""

    def by_hash(basis: Basis) -> dict[int, bool]:
        images, training, right = basis.training_set, basis.training, dict[int, bool]()
        val = images.val_rows()
        hashes = (images.val or images.train).dataset.hashes
        for fitted, rows in [(training, val)] if val else training.out_of_fold:
            hits = fitted.logits(rows).argmax(axis=1) == rows.labels
            right |= dict(zip(hashes[rows.index].tolist(), hits.tolist(), strict=True))
        return right

    found = list(map(by_hash, bases))
    shared = set.intersection(*map(set, found))
    return [np.array([right[key] for key in shared]) for right in found]
