"""The torch module that maps uint8 pixels to features and logits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import clean_state_dict, load_state_dict

from oodgate.backbone import hub
from oodgate.backbone.changes import unpack
from oodgate.backbone.class_token import skip_unread_tokens
from oodgate.backbone.spec import Backbone
from oodgate.errors import BackboneError, first_line
from oodgate.images.preprocessing import Preprocessing
from oodgate.options import argument
from oodgate.tensors import Tensors, digest


class Network(torch.nn.Module):
    """Maps (n, height, width, 3) bytes to features and logits, normalising on the device."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, model: Any, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("mean", 255 * torch.tensor(preprocessing.mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(preprocessing.std).view(1, 3, 1, 1))

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        images = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        maps = self.model.forward_features(images)
        return self.model.forward_head(maps, pre_logits=True), self.model.forward_head(maps)


def to_tensors(state: Mapping[str, torch.Tensor]) -> Tensors:
    # NumPy has no bfloat16, and float32 holds it exactly.
    return {
        name: (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        for name, value in state.items()
    }


def read_weights(path: Path) -> Tensors:
    try:
        state = load_state_dict(str(path))
        # timm unwraps its own checkpoints; these are the PyTorch tutorial's and Lightning's.
        state = clean_state_dict(state.get("model_state_dict", state))
        if all(name.startswith("model.") for name in state):
            state = {name.removeprefix("model."): value for name, value in state.items()}
        return to_tensors(state)
    except Exception as error:  # Unpickling fails in many ways.
        raise BackboneError(
            f"{path} is damaged or holds more than weights: "
            "fetch it again, or save the model's state_dict() alone"
        ) from error


def build_network(backbone: Backbone) -> Network:
    model = build_model(backbone)
    skip_unread_tokens(model)
    return Network(model, backbone.preprocessing).eval()


def build_model(backbone: Backbone) -> Any:
    """Return timm's model with the backbone's weights, and with any changes that tuning made."""
    spec = backbone.spec
    weights = backbone.weights or fetch_weights(backbone)
    if not timm.is_model(spec.architecture):
        raise BackboneError(f"timm {timm.__version__} lacks {spec.architecture}: upgrade timm")
    state = {name: torch.from_numpy(value) for name, value in weights.items()}
    config = {**spec.pretrained_config, "state_dict": state}
    try:
        model = timm.create_model(
            spec.architecture, pretrained=True, pretrained_cfg=config, **spec.arguments
        )
    except Exception as error:  # Each architecture has its own complaints.
        # torch puts the mismatched names on the line after its heading.
        detail = first_line(str(error).split("\n\t")[-1])
        raise BackboneError(
            f"the weights do not fit {spec.architecture} ({detail}): "
            f"name their architecture with {argument('backbone')} and their input size with "
            f"{argument('image_size')}"
        ) from error
    for name, change in unpack(backbone.changes or {}):
        parameter = model.get_parameter(name)
        # Not in place, in case timm shares its memory with the base weights.
        parameter.data = parameter.data + torch.from_numpy(change)
    return model.eval()


def fetch_weights(backbone: Backbone) -> Tensors:
    """Get the weights from the hub or its cache, and check that they are the expected ones."""
    spec = backbone.spec
    if spec.repository is None:
        raise BackboneError("the gate neither holds nor names its weights: fit it again")
    weights = read_weights(hub.fetch(spec.repository, hub.WEIGHT_FILES))
    if digest(weights) != spec.weights_digest:
        raise BackboneError(
            f"the weights of {spec.repository} are not those that the gate was fitted with: "
            "restore those in the Hugging Face cache, or fit again"
        )
    return weights
