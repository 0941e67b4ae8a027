"""The backbone that a fit names, and what the fit needs to know of it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oodgate.options import Crop, Device, Dtype
from oodgate.tensors import Tensors
from oodgate.vision.backbone import Backbone
from oodgate.vision.pipeline import Pipeline
from oodgate.vision.preprocessing import WhiteLevel
from oodgate.vision.probes import Probes
from oodgate.vision.selection import open_runtime

if TYPE_CHECKING:
    from oodgate.vision.network import Network


@dataclass(frozen=True, eq=False)
class Found:
    """`custom` weights are someone's own training, which may have included the images to fit."""

    backbone: Backbone
    head_size: int
    head_labels: list[str] | None
    custom: bool
    _network: "Network"

    def weights(self) -> Tensors:
        assert self.backbone.weights is not None
        return self.backbone.weights

    def start(self, device: Device, dtype: Dtype) -> tuple[Pipeline, Probes]:
        """The probes come from plain torch in float32, the reference for every other runtime."""
        from oodgate.vision.torch_runtime import TorchRuntime

        backbone, network = self.backbone, self._network
        probes = Probes.record(TorchRuntime(network, "cpu", "fp32"), backbone.preprocessing)
        runtime = open_runtime(backbone, probes, device=device, dtype=dtype, network=network)
        return Pipeline(runtime, backbone.preprocessing), probes


def find_backbone(
    name: str,
    *,
    checkpoint: Path | None = None,
    image_size: int | None = None,
    crop: Crop | None = None,
    white_level: WhiteLevel | None = None,
) -> Found:
    from oodgate.vision.resolve import resolve_backbone

    found = resolve_backbone(name, checkpoint=checkpoint, image_size=image_size, crop=crop)
    preprocessing = found.backbone.preprocessing.model_copy(update={"white_level": white_level})
    backbone = replace(found.backbone, preprocessing=preprocessing)
    return Found(backbone, found.head_size, found.head_labels, found.custom, found.network)


def linear_head(backbone: Backbone) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """The weight (K, d) and bias (K,) of the backbone's own head, if that is one linear layer."""
    from torch import nn

    from oodgate.vision.network import build_network

    head = build_network(backbone).model.get_classifier()
    if not isinstance(head, nn.Linear | nn.Conv2d) or head.weight.shape[2:] not in ((), (1, 1)):
        return None
    weight = head.weight.flatten(1).double().numpy(force=True)
    bias = np.zeros(len(weight)) if head.bias is None else head.bias.double().numpy(force=True)
    return weight, bias
