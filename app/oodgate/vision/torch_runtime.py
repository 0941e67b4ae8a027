"""torch: on CUDA, and on the CPU for models that OpenVINO cannot take."""

import torch

from oodgate.errors import BackboneError, first_line
from oodgate.options import FloatType
from oodgate.vision.decode import Pixels
from oodgate.vision.network import Network
from oodgate.vision.runtime import Outputs

HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
CUDA_BATCH = 32


class TorchRuntime:
    def __init__(self, network: Network, device: str, dtype: FloatType) -> None:
        self.name = f"torch on {device}"
        self.dtype = dtype
        self.lanes = 1
        # Batches gain little on a CPU, and alone an image gets the same bits every time.
        self.max_batch = CUDA_BATCH if device == "cuda" else 1
        self._device = device
        try:
            self._network = network.to(device)
        except RuntimeError as error:
            raise BackboneError(
                f"cannot move the backbone to {device} ({first_line(error)}): "
                "free the GPU, or use --device cpu"
            ) from error

    def run(self, pixels: Pixels) -> Outputs:
        half = HALF_TYPES.get(self.dtype)
        try:
            with torch.inference_mode(), torch.autocast(self._device, half, enabled=bool(half)):
                features, logits = self._network(torch.from_numpy(pixels).to(self._device))
                return Outputs(features.float().cpu().numpy(), logits.float().cpu().numpy())
        except (RuntimeError, AssertionError, ValueError) as error:
            raise BackboneError(
                f"the backbone failed ({first_line(error)}): check --image-size and --device"
            ) from error
