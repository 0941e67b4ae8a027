"""A network's outputs for some images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodgate_detectors.errors import DetectorError
from oodgate_detectors.stats.arrays import Array, Ints, blocks


@dataclass(frozen=True, eq=False)
class Rows:
    """A network's outputs for some images, one row for each. `Rows.of` builds and checks them.

    Indexing with a slice, a mask or an array of positions gives those rows.

    Args:
        features: The (n, d) features.
        labels: The (n,) class of each row, or -1 where it has none.
        logits: The network's own (n, K) logits, or None.
        index: The (n,) position of each row in the arrays that were first given.
    """

    features: Array
    labels: Ints
    logits: Array | None
    index: Ints

    @classmethod
    def of(
        cls, features: ArrayLike, labels: ArrayLike | None = None, logits: ArrayLike | None = None
    ) -> Self:
        """Check some arrays and wrap them as rows.

        Args:
            features: The (n, d) features. A memory-mapped array stays on disk.
            labels: The (n,) integer class of each row. Unknown images need none.
            logits: The network's own (n, K) logits, if it has them.
        """
        rows = np.asarray(features)
        if rows.ndim != 2 or not rows.size:
            raise DetectorError(f"features must be a filled (n, d) array, not {rows.shape}")
        classes = np.full(len(rows), -1) if labels is None else np.asarray(labels)
        if classes.shape != (len(rows),) or classes.dtype.kind not in "iu":
            raise DetectorError("give one integer label for each feature row")
        outputs = None if logits is None else np.asarray(logits)
        if outputs is not None and (outputs.ndim != 2 or len(outputs) != len(rows)):
            raise DetectorError(f"logits must have shape ({len(rows)}, K), not {outputs.shape}")
        if outputs is not None and not all(
            np.isfinite(outputs[b]).all() for b in blocks(len(rows))
        ):
            raise DetectorError("a logit is not finite (NaN), so its row has no score")
        return cls(rows, classes.astype(np.int64), outputs, np.arange(len(rows)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate rows, each of which keeps its `index`.

        Args:
            parts: The rows to join. Either all of them have logits, or none.
        """
        logits = [part.logits for part in parts if part.logits is not None]
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate(logits) if logits else None,
            np.concatenate([part.index for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Ints | NDArray[np.bool_] | slice) -> Self:
        logits = None if self.logits is None else self.logits[chosen]
        return type(self)(self.features[chosen], self.labels[chosen], logits, self.index[chosen])
