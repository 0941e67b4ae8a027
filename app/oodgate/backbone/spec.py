"""The description of a backbone, which is the pretrained network that gives an image's features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from oodgate.images.preprocessing import Preprocessing
from oodgate.tensors import Tensors

if TYPE_CHECKING:
    from oodgate.backbone.network import Network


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
    # Set if a fit has tuned the weights. It identifies the changes to them.
    tuning_digest: str | None = None


@dataclass(frozen=True, eq=False)
class Backbone:
    """A model and its preprocessing. If `weights` is None, they are fetched when needed."""

    spec: BackboneSpec
    preprocessing: Preprocessing
    weights: Tensors | None
    # What tuning has added to the weights, as `backbone.changes` packs it.
    changes: Tensors | None = None


@dataclass(eq=False)
class ResolvedBackbone:
    """The backbone that a user named, with what a fit needs to know about its head.

    `custom` is true for weights that someone trained, perhaps on the very images to be fitted.
    `network` is the torch module, if it has been built already.
    """

    backbone: Backbone
    head_size: int
    head_labels: list[str] | None
    custom: bool
    network: "Network | None" = None

    def built_network(self) -> "Network":
        from oodgate.backbone.network import build_network

        self.network = self.network or build_network(self.backbone)
        return self.network
