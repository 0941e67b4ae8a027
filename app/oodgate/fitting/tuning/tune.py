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
MOST_SPARED_SHARE = 0.25
# The tuned backbone is dropped if it loses labels by this many standard errors.
CLEARLY_WORSE = 2
# `fast` may lose this share more, since the untuned fast backbone loses labels too, and is slower.
FAST_LOSS = 0.05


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
            chance = np.sqrt(np.sum(before != after))
            tolerated = CLEARLY_WORSE * chance + (FAST_LOSS * len(after) if asked.fast else 0)
            if asked.tune or before.sum() - after.sum() <= tolerated:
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
    training_set, kept = _hold_out(frozen.training_set, frozen.training.folds.index, asked.tpr)
    train, outliers = training_set.train.dataset, training_set.outliers if kept else None
    sample = train.subset(np.sort(train.even_sample(recipe.MOST_IMAGES)))
    outlier_rows = (
        outliers.dataset.even_sample(recipe.MOST_OUTLIERS) if outliers else np.empty(0, np.int64)
    )
    strange = outliers.dataset.subset(outlier_rows).samples if outliers else []
    resolved = frozen.backbone.plain
    if not (asked.image_size or resolved.custom):
        share = recipe.FAST_SIDE_SHARE if asked.fast else recipe.SIDE_SHARE
        resolved = with_smaller_input(resolved, share, recipe.LEAST_SIDE)
    device = "cuda" if takes_cuda(asked.device) and asked.dtype != "int8" else "cpu"
    half = asked.dtype != "fp32" and trains_in_bf16(device)
    needs_noise = bool(kept) and (asked.fast or asked.dtype == "int8")
    classes = sample.classes(training_set.labels)
    try:
        with progress_bar(shown=asked.progress, counted=False) as bar:
            models = TunedModels(
                resolved.backbone, sample.samples, classes, strange, device, half, bar
            )
            models.plan([len(classes), *map(len, kept)], len(kept) + needs_noise)
            features = list(map(models.features, kept))
            changes, in_float = models.final(features=needs_noise)
    except (BackboneError, AssertionError, AttributeError, RuntimeError, TypeError) as error:
        raise _UntunableError(first_line(error)) from error

    resolved = replace(resolved, backbone=with_changes(resolved.backbone, changes), network=None)
    resolved = faster_backbone(
        resolved, sample, asked.device, asked.dtype, fast=asked.fast, resize=False
    )
    backbone = frozen.backbone.restarted(resolved, asked)
    extractor, side = backbone.extractor, resolved.backbone.preprocessing.width
    training_set = replace(training_set, backbone_saw_train=not kept).extracted_by(extractor)
    training = training_set.training(asked.detector.shrinkage)
    training = training_set.with_degraded_copies(training, extractor)
    examples = (rows := training_set.outlier_rows()) and rows[outlier_rows]
    if in_float is not None:
        # The stand-ins run in float, so they get the rounding that int8 adds to each image.
        copies = extractor.extract(sample, logits=False, degraded=True).outputs
        served = (training_set.train.outputs, copies, examples)
        noise = np.concatenate([part.features for part in served if part]) - in_float
        features = [each + noise for each in features]
    if kept:
        pairs = zip(kept, features, strict=True)
        training.hold_out_with([_stand_in(*pair, classes, examples, asked) for pair in pairs])
    note = f"the backbone's later half is tuned on {len(classes)} images at {side} px"
    if spared := len(frozen.training.folds.index) - len(train.samples):
        note += f", and {spared} are kept out of the fit to set the threshold"
    return Basis(backbone, training_set, training, note)


def _hold_out(training_set: TrainingSet, folds: Ints, tpr: float) -> tuple[TrainingSet, list[Ints]]:
    """Return the set with validation images if it can spare them, or else each stand-in's rows."""
    if training_set.val:
        return training_set, []
    held_out, train = _held_out_folds(folds, tpr), training_set.train
    spared = np.isin(folds, held_out)
    if len(folds) <= recipe.MOST_IMAGES and (
        len(held_out) > 1 or spared.mean() > MOST_SPARED_SHARE
    ):
        return training_set, [np.flatnonzero(folds != fold) for fold in held_out]
    for rows in train.dataset.class_rows().values():
        # A class needs two images of its own, in two groups if it has groups.
        spared[rows] &= len(np.unique(folds[rows][~spared[rows]])) > 1
    if not rows_needed(tpr) <= spared.sum() <= len(folds) / 2:
        raise _UntunableError("its groups leave no suitable images to set the threshold")
    fitted, val = (train.subset(np.flatnonzero(rows)) for rows in (~spared, spared))
    return replace(training_set, train=fitted, val=val), []


def _held_out_folds(folds: Ints, tpr: float) -> list[int]:
    numbers, sizes = np.unique(folds, return_counts=True)
    usual = min(MOST_HELD_OUT_FOLDS, 1 + int(sizes.cumsum().searchsorted(HELD_OUT_IMAGES)))
    needed = 1 + int(sizes.cumsum().searchsorted(2 * rows_needed(tpr)))
    return [int(number) for number in numbers[: max(usual, needed)]]


def _stand_in(
    kept: Ints,
    features: NDArray[np.float32],
    classes: Ints,
    outliers: Rows | None,
    asked: FitOptions,
) -> StandIn:
    clean, degraded, strange = np.split(features, [len(classes), 2 * len(classes)])
    rows = Rows.of(clean, classes)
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
