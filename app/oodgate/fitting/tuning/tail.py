"""The later half of a timm model, run on the stored output of its frozen earlier half."""

from itertools import takewhile
from typing import Any

import torch
from timm.models import group_parameters
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from oodgate.backbone.class_token import skip_unread_tokens
from oodgate.backbone.network import Network, build_model
from oodgate.backbone.spec import Backbone
from oodgate.errors import BackboneError
from oodgate.images.decode import Pixels

MOST_PARAMETERS = 45_000_000


class _Reached(Exception):  # noqa: N818
    """Ends a forward pass at the first tuned layer, and carries that layer's input."""


class Tail:
    """Splits a model at the middle of timm's own groups of layers.

    timm has no general way to start a model in the middle. So each call runs the model on one
    blank image, whose earlier layers are skipped, and swaps in the real input at the tail.
    """

    def __init__(self, backbone: Backbone, device: str, *, half: bool) -> None:
        model = build_model(backbone).to(device).requires_grad_(False)
        groups = [
            names for _, names in sorted(group_parameters(model, model.group_matcher()).items())
        ]
        modules = [_common_module(names) for names in groups]
        for start in range(len(groups) // 2, len(groups)):
            self.parameters = {n: model.get_parameter(n) for names in groups[start:] for n in names}
            if (
                modules[start]
                and sum(map(Tensor.numel, self.parameters.values())) <= MOST_PARAMETERS
            ):
                break
        if not (start and modules[start] and self.parameters):
            raise BackboneError("timm does not divide it into layers")
        # Only a plain ViT can do without some of its tokens.
        self.prefix_tokens = model.num_prefix_tokens if type(model) is VisionTransformer else None
        skip_unread_tokens(model)
        self._first = model.get_submodule(modules[start])
        # A group that spans two modules is named for their parent, which may hold the tail too.
        earlier = (
            path for path in modules[:start] if not f"{modules[start]}.".startswith(f"{path}.")
        )
        self._earlier = [model.get_submodule(path) for path in earlier if path]
        self._network = Network(model, backbone.preprocessing).to(device)
        self._device, self._half = device, half
        size = backbone.preprocessing.height, backbone.preprocessing.width
        self._blank = torch.zeros(1, *size, 3, dtype=torch.uint8, device=device)
        self.base = {
            name: p.requires_grad_().detach().clone() for name, p in self.parameters.items()
        }

    def autocast(self) -> torch.autocast:
        return torch.autocast(self._device, torch.bfloat16, enabled=self._half)

    @torch.no_grad()
    def inputs(self, pixels: Pixels) -> Tensor:
        """Run the frozen half, and return what it hands to the tail."""

        def stop(_: Any, arguments: tuple[Tensor, ...]) -> None:
            raise _Reached(arguments[0])

        try:
            with self._first.register_forward_pre_hook(stop), self.autocast():
                self._network(torch.from_numpy(pixels).to(self._device))
        except _Reached as reached:
            found: Tensor = reached.args[0]
            return found.to("cpu", torch.bfloat16 if self._half else torch.float32)
        raise BackboneError("its layers do not run in the order of their names")

    def features(self, inputs: Tensor) -> Tensor:
        """Run the tail. Call it inside `autocast`."""
        given = inputs.to(self._device)
        with self._first.register_forward_pre_hook(lambda _, arguments: (given, *arguments[1:])):
            features: Tensor = self._network(self._blank)[0]
        return features.float()

    @torch.no_grad()
    def skip_frozen_half(self, pixels: Pixels) -> None:
        """End the use of `inputs`, and check on these images that the tail alone is enough."""
        inputs = self.inputs(pixels)
        with self.autocast():
            expected = self._network(torch.from_numpy(pixels).to(self._device))[0].float()
            outputs: dict[Any, Any] = {}
            hooks = [
                each.register_forward_hook(lambda m, _, out: outputs.update({m: out}))
                for each in self._earlier
            ]
            self._network(self._blank)
            for hook in hooks:
                hook.remove()
            for module, output in outputs.items():
                module.forward = lambda *_, output=output, **__: output.clone()
            if torch.cosine_similarity(self.features(inputs), expected).min() < 0.99:
                raise BackboneError("its later layers read more than the layer before them")

    @torch.no_grad()
    def reset(self) -> None:
        for name, parameter in self.parameters.items():
            parameter.copy_(self.base[name])


def _common_module(names: list[str]) -> str:
    """Return the name of the innermost module that holds all these parameters."""
    levels = zip(*(name.split(".")[:-1] for name in names), strict=False)
    return ".".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
