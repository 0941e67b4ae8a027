"""From extracted features to the parts of a gate."""

from dataclasses import dataclass

import numpy as np

from oodgate.gate.metadata import DetectorOptions, HeadOptions
from oodgate.gate.scorer import measure
from oodgate.offline.evidence import Evidence
from oodgate.offline.features import Extracted
from oodgate_detectors import (
    Folds,
    LinearDiscriminant,
    MahalanobisPlusPlus,
    OpenMax,
    OutOfFold,
    assign_folds,
    choose_head_shrinkage,
    choose_shrinkage,
    fit_temperature,
)
from oodgate_detectors.arrays import (
    Ints,
)

# Independent images have some near copies too: up to 12% in the sets measured.
REPEATED_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Estimate:
    """`calibrating` is the validation images' evidence if there are any, else `out_of_fold`."""

    detector: MahalanobisPlusPlus
    detector_options: DetectorOptions
    openmax: OpenMax
    head: LinearDiscriminant | None
    head_options: HeadOptions
    out_of_fold: Evidence
    calibrating: Evidence
    repeated_shots: bool


def estimate(
    train: Extracted,
    val: Extracted | None,
    labels: list[str],
    *,
    shrinkage: float | None,
    own_head: bool,
    backbone_saw_train: bool,
) -> Estimate:
    features, classes = train.outputs.features, train.classes(labels)
    folds = assign_folds(features, classes)
    if shrinkage is None:
        shrinkage = choose_shrinkage(features, classes, folds.index)
    detector = MahalanobisPlusPlus.fit(features, classes, shrinkage=shrinkage)
    folded = OutOfFold(features, classes, folds.index)
    if own_head:
        head, head_shrinkage, logits = None, None, train.outputs.logits.astype(np.float64)
    else:
        head_shrinkage = choose_head_shrinkage(folded)
        head = LinearDiscriminant.fit(features, classes, shrinkage=head_shrinkage)
        logits = LinearDiscriminant.logits_from_distances(folded.distances(head_shrinkage))
    out_of_fold = Evidence(
        "folds", folded.distances(shrinkage), logits, classes, train.dataset.hashes
    )

    # Folds cannot undo what the backbone itself learned from the images.
    held_out = [] if backbone_saw_train else [out_of_fold]
    if val:
        held_out.append(validate(val, labels, detector, head))
    held_classes = np.concatenate([part.classes for part in held_out])
    temperature = fit_temperature(np.concatenate([part.logits for part in held_out]), held_classes)
    openmax = OpenMax.fit(
        np.sqrt(np.concatenate([part.distances for part in held_out])),
        held_classes,
        np.concatenate([part.predicted for part in held_out]),
    )
    return Estimate(
        detector=detector,
        detector_options=DetectorOptions(shrinkage=shrinkage, openmax_alpha=openmax.alpha),
        openmax=openmax,
        head=head,
        head_options=HeadOptions(
            kind="backbone" if own_head else "discriminant",
            temperature=temperature,
            shrinkage=head_shrinkage,
        ),
        out_of_fold=out_of_fold,
        calibrating=held_out[-1],
        repeated_shots=_has_repeats(folds, classes),
    )


def validate(
    images: Extracted,
    labels: list[str],
    detector: MahalanobisPlusPlus,
    head: LinearDiscriminant | None,
) -> Evidence:
    distances, logits = measure(images.outputs, detector, head)
    return Evidence("validation", distances, logits, images.classes(labels), images.dataset.hashes)


def _has_repeats(folds: Folds, classes: Ints) -> bool:
    repeated = folds.has_near_copy | np.isin(classes, folds.clustered_classes)
    return bool(repeated.mean() > REPEATED_SHARE)
