"""What identifies a backbone, in a form that needs no torch."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from oodgate.images.preprocessing import Preprocessing
from oodgate.tensors import Tensors


class BackboneSpec(BaseModel):
    """All that timm needs to build the model again, and where its weights are."""

    model_config = ConfigDict(frozen=True)

    name: str
    architecture: str
    arguments: dict[str, Any]
    pretrained_config: dict[str, Any]
    repository: str | None
    weights_digest: str
    # Then the weights are a quantised model, which only OpenVINO runs.
    int8: bool = False


@dataclass(frozen=True, eq=False)
class Backbone:
    """Without `weights`, they come from the spec's repository when needed."""

    spec: BackboneSpec
    preprocessing: Preprocessing
    weights: Tensors | None
