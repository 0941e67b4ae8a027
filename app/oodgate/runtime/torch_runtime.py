"""torch: on CUDA, and on the CPU for models that OpenVINO cannot take."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from oodgate.backbone.network import Network
from oodgate.errors import BackboneError, first_line
from oodgate.images.decode import Pixels
from oodgate.options import FloatType, NumberType, argument
from oodgate.runtime.interface import Outputs

logger = logging.getLogger(__name__)

HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# Each new shape makes CUDA choose kernels and allocate, so a batch is padded to one of a few.
CUDA_SIZES = (1, 4, 8, 16, 32)
# Batches gain little on a CPU, and alone an image gets the same bits every time.
CPU_SIZES = (1,)


class TorchRuntime:
    """Runs a model in torch. `overflows` counts the images that had to run again in fp32."""

    def __init__(
        self, network: Network, device: str, dtype: FloatType, sizes: Sequence[int] = CPU_SIZES
    ) -> None:
        self.name = f"torch on {device}"
        self.dtype: NumberType = dtype
        self.lanes = 1
        self.max_batch = max(sizes)
        self.overflows = 0
        self._device = device
        self._sizes = sorted(sizes)
        self._staged: torch.Tensor | None = None
        if device == "cuda":
            # By default cuDNN computes "fp32" with the 10 bits of TF32.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        try:
            self._network = network.to(device)
        except RuntimeError as error:
            raise BackboneError(
                f"cannot move the backbone to {device} ({first_line(error)}): "
                f"free the GPU, or use {argument('device', 'cpu')}"
            ) from error

    def warm(self, image: Pixels) -> None:
        """Run every size, so that no request waits for a first use or finds memory short."""
        for size in reversed(self._sizes):
            self.run(np.stack([image] * min(size, self.max_batch)))

    def run(self, pixels: Pixels) -> Outputs:
        half = HALF_TYPES.get(self.dtype)
        outputs = self._run_in_parts(pixels, half)
        if half and (bad := ~np.isfinite(np.hstack(outputs)).all(axis=1)).any():
            if not self.overflows:
                logger.warning("An image overflowed %s: such images run again in fp32", self.dtype)
            self.overflows += int(bad.sum())
            outputs.features[bad], outputs.logits[bad] = self._run_in_parts(pixels[bad], None)
        return outputs

    def _run_in_parts(self, pixels: Pixels, half: torch.dtype | None) -> Outputs:
        parts = []
        while len(pixels):
            batch = pixels[: self.max_batch]
            size = next(size for size in self._sizes if size >= len(batch))
            try:
                parts.append(self._forward(batch, size, half))
                pixels = pixels[len(batch) :]
            except torch.OutOfMemoryError as error:
                if size == self._sizes[0]:
                    raise BackboneError(
                        "the GPU has too little free memory for one image: "
                        f"free some, run fewer processes, or use {argument('device', 'cpu')}"
                    ) from error
                self.max_batch = self._sizes[self._sizes.index(size) - 1]
                logger.warning("The GPU is short of memory: batches now hold %d", self.max_batch)
            except (RuntimeError, AssertionError, ValueError) as error:
                raise BackboneError(
                    f"the backbone failed ({first_line(error)}): check {argument('image_size')} "
                    f"and {argument('device')}"
                ) from error
        return Outputs(*map(np.concatenate, zip(*parts, strict=True)))

    def _forward(self, pixels: Pixels, size: int, half: torch.dtype | None) -> Outputs:
        if self._staged is None:
            shape = (self.max_batch, *pixels.shape[1:])
            self._staged = torch.zeros(shape, dtype=torch.uint8, pin_memory=self._device == "cuda")
        # Earlier images are the padding. Copying the outputs back waits for the device, so it has
        # read these pixels before the next batch overwrites them.
        self._staged.numpy()[: len(pixels)] = pixels
        with torch.inference_mode(), torch.autocast(self._device, half, enabled=bool(half)):
            outputs = self._network(self._staged[:size].to(self._device, non_blocking=True))
            return Outputs(*(part[: len(pixels)].float().cpu().numpy() for part in outputs))
