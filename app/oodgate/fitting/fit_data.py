"""The files that a fit is given, read and checked before any goes through the backbone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from oodgate.datasets import checks
from oodgate.datasets.dataset import Dataset, has_split, read_dataset
from oodgate.errors import DataError
from oodgate.features.extractor import ImageFeatures
from oodgate.features.screening import signatures_of, without_blanks, without_copies
from oodgate.options import argument
from oodgate.terminal import listing
from oodgate_detectors import rows_needed


@dataclass
class FitData:
    """The datasets of a fit. `notes` say what was made of their splits."""

    train: Dataset
    val: Dataset | None
    outliers: Dataset | None
    notes: list[str]
    val_is_needed: bool

    @classmethod
    def read(
        cls, data: Path, val: Path | None, outliers: Path | None, root: Path | None, tpr: float
    ) -> Self:
        train = read_dataset(data, root=root)
        held_out, notes = None, [f"fitted on {train.root}"]
        if source := val or (data if has_split(data, "val") else None):
            held_out = read_dataset(source, root=root, split="val")
            held_out.relabel(train.folder_labels)
            checks.require_known_labels(held_out, train.labels)
            # Published splits often share a few files.
            held_out.skip(held_out.shared_with(train.hashes), "also among the fitted images")
            if not val and len(held_out.samples) < rows_needed(tpr):
                notes.append(f"the val split is unused, as it has under {rows_needed(tpr)} images")
                held_out = None
            elif not held_out.samples:
                raise DataError(
                    f"every image in {val} is also fitted: give {argument('val')} separate images"
                )
            else:
                notes.append(f"calibrated on {held_out.root if val else 'the val split'}")
                if shared := _groups(train) & _groups(held_out):
                    notes.append(
                        f"its groups {listing(sorted(shared), 5)} are also fitted, so new groups "
                        "will be rejected more often than asked"
                    )
        if has_split(data, "test") and val != data:
            notes.append("the test split is not fitted")
        unknown = read_dataset(outliers, root=root, labelled=False) if outliers else None
        if unknown:
            known = np.concatenate([part.hashes for part in (train, held_out) if part])
            checks.leave_out_shared(unknown, known, "among the known images")
        files = cls(train, held_out, unknown, notes, bool(val))
        files.require_enough(tpr)
        return files

    @property
    def parts(self) -> list[Dataset]:
        return [part for part in (self.train, self.val, self.outliers) if part]

    def screen_val(
        self, val: ImageFeatures, train: ImageFeatures, tpr: float
    ) -> ImageFeatures | None:
        """Leave out blank frames and copies of fitted images. A spoilt val split goes unused."""
        val, labels = without_blanks(val), train.dataset.labels
        try:
            val = without_copies(val, labels, *signatures_of(train, labels), rows_needed(tpr))
            checks.require_enough_to_calibrate(val.dataset, tpr)
            return val
        except DataError as error:
            if self.val_is_needed:
                raise
            cause = str(error).rpartition(":")[0]
        others = (note for note in self.notes if not note.startswith(("calibrated", "its groups")))
        self.notes = [*others, f"the val split is unused, since {cause}"]
        self.val = None
        return None

    def require_enough(self, tpr: float, photos: int | None = None) -> None:
        """Refuse too few images. `photos` counts the fitted ones, a photo's versions as one."""
        checks.require_enough_to_calibrate(
            self.val or self.train, tpr, None if self.val else photos
        )
        checks.require_two_a_class(self.train, self.train.folder_labels)


def _groups(dataset: Dataset) -> set[str]:
    return {sample.group for sample in dataset.samples if sample.group}
