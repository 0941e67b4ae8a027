"""The features that a gate is fitted on, and their conversion to what the detectors take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oodgate.backbone.lookup import linear_head
from oodgate.backbone.spec import Backbone
from oodgate.errors import DataError
from oodgate.features.extractor import Extractor, ImageFeatures
from oodgate.features.screening import photo_numbers
from oodgate.options import argument
from oodgate.runtime.interface import ImageOutputs
from oodgate.terminal import listing
from oodgate_detectors import Head, Rows, Training
from oodgate_detectors.stats.arrays import Ints

MOST_COPIES = 5000
CHECKED_ROWS = 256
# Half precision stays well within this share of the logits' spread; a second head does not.
LINEAR_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The features of all that a fit is given. With `own_head`, their logits give the labels."""

    labels: list[str]
    train: ImageFeatures
    own_head: bool = False
    val: ImageFeatures | None = None
    backbone_saw_train: bool = False
    outliers: ImageFeatures | None = None

    @cached_property
    def photos(self) -> Ints:
        """A number for each image to be fitted, which the versions of one photo share."""
        return photo_numbers(self.train)

    def training(
        self,
        shrinkage: float | None = None,
        head: Head | None = None,
        *,
        needs_threshold: bool = True,
    ) -> Training:
        train = self.rows(self.train.outputs, self.train.dataset.classes(self.labels))
        photos = self.photos
        training = Training(
            train.features,
            train.labels,
            logits=train.logits,
            head=head,
            groups=numbered_groups(self.train),
            photos=photos if photos.max() + 1 < len(photos) else None,
            shrinkage=shrinkage,
            # Folds cannot undo what the backbone itself learned from the images.
            validation=self.val_rows() if self.backbone_saw_train else None,
            outliers=self.outlier_rows(),
        )
        if len(confined := training.folds.one_group_classes) and needs_threshold and not self.val:
            raise DataError(
                f"all images of {listing([self.labels[index] for index in confined])} are in one "
                f"group, so none can be held out: add a second group, or give {argument('val')}"
            )
        return training

    def extracted_by(self, extractor: Extractor) -> "TrainingSet":
        """Return the same images with another backbone's features."""

        def again(images: ImageFeatures) -> ImageFeatures:
            return extractor.extract(images.dataset, logits=self.own_head)

        val, outliers = (images and again(images) for images in (self.val, self.outliers))
        return replace(self, train=again(self.train), val=val, outliers=outliers)

    def with_degraded_copies(self, training: Training, extractor: Extractor) -> Training:
        """Add a degraded copy of each image, or of a sample. Shrinkage 0 stays as published."""
        if training.shrinkage == 0:
            return training
        rows = np.sort(self.train.dataset.even_sample(MOST_COPIES))
        copies = extractor.extract(self.train.dataset.subset(rows), logits=False, degraded=True)
        rows = rows[np.isin(self.train.dataset.hashes[rows], copies.dataset.hashes)]
        return training.with_copies(
            Rows(copies.outputs.features, copies.dataset.classes(self.labels), None, rows)
        )

    def outlier_rows(self) -> Rows | None:
        if not (outliers := self.outliers):
            return None
        return self.rows(outliers.outputs, outliers.dataset.classes(outliers.dataset.labels))

    def rows(self, outputs: ImageOutputs, classes: Ints | None = None) -> Rows:
        return Rows.of(outputs.features, classes, outputs.logits if self.own_head else None)

    def val_rows(self) -> Rows | None:
        return (
            self.rows(self.val.outputs, self.val.dataset.classes(self.labels)) if self.val else None
        )

    def head_weights(self, backbone: Backbone) -> Head | None:
        """Return the backbone's head, if it gives the labels and is linear in the features."""
        if not (self.own_head and (weights := linear_head(backbone))):
            return None
        features, logits = (part[:CHECKED_ROWS] for part in self.train.outputs[:2])
        head = Head(*weights)
        if head.weight.shape != (logits.shape[1], features.shape[1]):
            return None
        error = head.logits(features.astype(np.float64)) - logits
        return head if np.abs(error).mean() <= LINEAR_TOLERANCE * logits.std() else None


def numbered_groups(images: ImageFeatures) -> Ints | None:
    groups = [sample.group for sample in images.dataset.samples]
    numbers: dict[str, int] = {}
    numbered = [numbers.setdefault(group, len(numbers)) if group else -1 for group in groups]
    return np.array(numbered) if numbers else None
