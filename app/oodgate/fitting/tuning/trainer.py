"""Training a backbone's later layers to tell the known classes apart."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from oodgate.backbone.changes import pack
from oodgate.backbone.spec import Backbone
from oodgate.features.degraded import degraded_pixels
from oodgate.features.forward import Hashed
from oodgate.fitting.tuning import recipe
from oodgate.fitting.tuning.tail import Tail
from oodgate.images.decode import Pixels, decode
from oodgate.runtime.cores import thread_count
from oodgate.tensors import Tensors
from oodgate_detectors.stats.arrays import Ints, blocks

RUN_ROWS = 32


class Trainer:
    """Holds the frozen half's output for each of `files`, and tunes the tail on any part of them.

    `advance` is told of all work done, in the units of `recipe`.
    """

    def __init__(
        self,
        backbone: Backbone,
        files: Sequence[Hashed],
        device: str,
        advance: Callable[[float], None],
        *,
        half: bool,
    ) -> None:
        # torch counts the host's cores, and would be throttled under a container's quota.
        torch.set_num_threads(min(torch.get_num_threads(), thread_count()))
        self._tail, self._device, self._advance = Tail(backbone, device, half=half), device, advance
        with ThreadPoolExecutor(thread_count()) as pool:
            for block in blocks(len(files), RUN_ROWS):
                pixels = np.stack(list(pool.map(partial(_pixels, backbone), files[block])))
                inputs = self._tail.inputs(pixels)
                if not block.start:
                    self._inputs = inputs.new_empty(len(files), *inputs.shape[1:])
                self._inputs[block] = inputs
                advance(len(pixels))
        self._tail.skip_frozen_half(pixels[:2])

    @torch.no_grad()
    def features(self, rows: Ints | None = None) -> NDArray[np.float32]:
        """Return the features of these files, or of all, under the latest weights."""
        parts = []
        with self._tail.autocast():
            for part in torch.arange(len(self._inputs))[
                slice(None) if rows is None else rows
            ].split(RUN_ROWS):
                parts.append(self._tail.features(self._inputs[part]).numpy(force=True))
                self._advance(len(part))
        return np.concatenate(parts)

    def changes(self) -> Tensors:
        tail = self._tail
        return pack({n: (p - tail.base[n]).numpy(force=True) for n, p in tail.parameters.items()})

    def tune(self, rows: Ints, copies: Ints, classes: Ints, start: NDArray[np.float32]) -> None:
        """Tune from the base weights, under a cosine head that starts at the class means.

        Args:
            rows: The files to train on.
            copies: The file that is the degraded copy of each.
            classes: The class of each.
            start: Their features under the base weights.
        """
        tail, random = self._tail, np.random.default_rng(0)
        tail.reset()
        units, labels = normalize(torch.from_numpy(start)), torch.from_numpy(classes)
        means = torch.stack([units[labels == label].mean(dim=0) for label in labels.unique()])
        head = normalize(means - means.mean(dim=0)).to(self._device).requires_grad_()
        groups = [{"params": list(tail.parameters.values())}, {"params": [head]}]
        optimiser = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        steps = recipe.steps(len(rows))
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, [recipe.RATE, recipe.HEAD_RATE], total_steps=steps, pct_start=0.2
        )
        rounds = 1 + steps * recipe.BATCH // len(rows)
        order = np.concatenate([random.permutation(len(rows)) for _ in range(rounds)])
        for batch in order[: steps * recipe.BATCH].reshape(steps, -1):
            degraded = random.random(len(batch)) < recipe.DEGRADED_SHARE
            inputs = self._inputs[np.where(degraded, copies[batch], rows[batch])]
            with torch.enable_grad():
                with tail.autocast():
                    features = tail.features(self._some_tokens(inputs, random))
                logits = recipe.LOGIT_SCALE * normalize(features) @ normalize(head).T
                cross_entropy(logits, labels[batch].to(self._device)).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            self._advance(len(batch) * recipe.TRAINING_COST)

    def _some_tokens(self, inputs: Tensor, random: np.random.Generator) -> Tensor:
        """Keep a random part of a ViT's patches, which saves time and varies the images."""
        if (prefix := self._tail.prefix_tokens) is None:
            return inputs
        count, tokens = inputs.shape[:2]
        draws = random.random((count, tokens))
        draws[:, :prefix] = np.arange(-prefix, 0)
        kept = prefix + max(recipe.FEWEST_PATCHES, round(recipe.PATCH_SHARE * (tokens - prefix)))
        return inputs[np.arange(count)[:, None], draws.argsort(axis=1)[:, :kept]]


def _pixels(backbone: Backbone, file: Hashed) -> Pixels:
    if file.degraded:
        return degraded_pixels(file.read(), file.content_hash, backbone.preprocessing)
    return decode(file.read(), backbone.preprocessing)
