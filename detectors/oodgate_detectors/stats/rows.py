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
    """`features` (n, d), `labels` (n,) and the network's own `logits` (n, K), if it has them.

    `index` is each row's place in the arrays that were first given.
    """

    features: Array
    labels: Ints
    logits: Array | None
    index: Ints

    @classmethod
    def of(
        cls, features: ArrayLike, labels: ArrayLike | None = None, logits: ArrayLike | None = None
    ) -> Self:
        """Mapped arrays stay on disk. Unknown images need no labels."""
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
