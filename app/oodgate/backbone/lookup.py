"""The backbone that a fit names. What torch works out is cached, so a second fit needs no torch."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oodgate.backbone.spec import Backbone, BackboneSpec
from oodgate.cache import CacheEntries, key_of
from oodgate.features.feature_cache import backbone_key, library_versions
from oodgate.images.preprocessing import Preprocessing, WhiteLevel
from oodgate.options import Crop, Device, Dtype
from oodgate.runtime.pipeline import Pipeline
from oodgate.runtime.probes import Probes
from oodgate.runtime.selection import open_runtime
from oodgate.tensors import Tensors

if TYPE_CHECKING:
    from oodgate.backbone.network import Network

# Beside a model's weights, under a name that none of them can have.
FACTS = ".facts"
# timm takes a folder's weights from one of the files with these endings.
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pth.tar", ".bin")


@dataclass(eq=False)
class Found:
    """`custom` weights are someone's own training, which may have included the images to fit."""

    backbone: Backbone
    head_size: int
    head_labels: list[str] | None
    custom: bool
    _network: "Network | None"

    def weights(self) -> Tensors:
        return weights_of(self.backbone)

    def network(self) -> "Network":
        from oodgate.backbone.network import build_network

        self._network = self._network or build_network(self.backbone)
        return self._network

    def probes(self) -> Probes:
        """Recorded with plain torch in float32, the reference for every other runtime."""

        def record() -> Tensors:
            from oodgate.runtime.torch_runtime import TorchRuntime

            runtime = TorchRuntime(self.network(), "cpu", "fp32")
            probes = Probes.record(runtime, self.backbone.preprocessing)
            images = {str(i): np.frombuffer(file, np.uint8) for i, file in enumerate(probes.images)}
            return {"features": probes.features, **images}

        tensors = cached(["probes", backbone_key(self.backbone)], record)
        features = tensors["features"]
        return Probes([tensors[str(i)].tobytes() for i in range(len(features))], features)

    def start(self, device: Device, dtype: Dtype) -> tuple[Pipeline, Probes]:
        backbone, probes = self.backbone, self.probes()
        runtime = open_runtime(backbone, probes, device=device, dtype=dtype, network=self._network)
        return Pipeline(runtime, backbone.preprocessing), probes


def find_backbone(
    name: str,
    *,
    checkpoint: Path | None = None,
    image_size: int | None = None,
    crop: Crop | None = None,
    white_level: WhiteLevel | None = None,
) -> Found:
    network = weights = None

    def resolve() -> Tensors:
        nonlocal network, weights
        from oodgate.backbone.resolve import resolve_backbone

        found = resolve_backbone(name, checkpoint=checkpoint, image_size=image_size, crop=crop)
        spec, network, weights = found.backbone.spec, found.network, found.backbone.weights
        facts = [
            spec.model_dump(mode="json"),
            found.backbone.preprocessing.model_dump(mode="json"),
            [found.head_size, found.head_labels, found.custom],
        ]
        return _as_tensors(facts) | ({} if spec.repository else weights_of(found.backbone))

    if files := _file_digests(name, checkpoint):
        key = ["backbone", name, image_size, crop, files]
        tensors = cached(key, resolve, lambda: files == _file_digests(name, checkpoint))
    else:
        tensors = resolve()
    spec, preprocessing, (head_size, head_labels, custom) = _pop_facts(tensors)
    backbone = Backbone(
        BackboneSpec(**spec),
        Preprocessing(**preprocessing | {"white_level": white_level}),
        weights or tensors or None,
    )
    return Found(backbone, head_size, head_labels, custom, network)


def weights_of(backbone: Backbone) -> Tensors:
    def read() -> Tensors:
        from oodgate.backbone.network import _fitted_weights

        return _fitted_weights(backbone)

    return backbone.weights or cached(["weights", backbone.spec.weights_digest], read)


def linear_head(backbone: Backbone) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """The weight (K, d) and bias (K,) of the backbone's own head, if that is one linear layer."""

    def read() -> Tensors:
        from torch import nn

        from oodgate.backbone.network import build_network

        head = build_network(backbone).model.get_classifier()
        if not isinstance(head, nn.Linear | nn.Conv2d) or head.weight.shape[2:].numel() > 1:
            return _as_tensors(None)
        weight = head.weight.flatten(1).double().numpy(force=True)
        bias = np.zeros(len(weight)) if head.bias is None else head.bias.double().numpy(force=True)
        return {"weight": weight, "bias": bias}

    head = {} if backbone.spec.int8 else cached(["head", backbone_key(backbone)], read)
    return (head["weight"], head["bias"]) if "weight" in head else None


def cached(
    key: list[Any], compute: Callable[[], Tensors], still_true: Callable[[], bool] = lambda: True
) -> Tensors:
    shelf = CacheEntries("backbones", key_of(key, library_versions(), _code_digest()))
    for entry in shelf.entries():
        if tensors := shelf.read(entry):
            return tensors
    tensors = compute()
    if still_true():
        # The feature cache, in the same folder, says so if it cannot be written.
        with suppress(OSError):
            shelf.write(tensors)
    return tensors


def _file_digests(name: str, checkpoint: Path | None) -> dict[str, str] | None:
    """Of every file that timm reads for this backbone. None where that cannot be told."""

    def locate() -> Tensors:
        from oodgate.backbone.resolve import locate

        return _as_tensors(locate(name))

    kind, location = _pop_facts(cached(["location", name], locate))
    files = {"checkpoint": checkpoint} if checkpoint else {}
    try:
        if kind == "local-dir":
            folder = Path(location).expanduser()
            read = ("config.json", *(() if checkpoint else WEIGHT_SUFFIXES))
            files |= {f"./{f.name}": f for f in folder.iterdir() if f.name.endswith(read)}
        elif location:
            from oodgate.backbone import hub

            if kind == "hf-hub":
                files["config"] = hub.fetch(location, ["config.json"])
            if not checkpoint:
                files["weights"] = hub.fetch(location, hub.WEIGHT_FILES)
        if all(file.is_file() for file in files.values()):
            return {role: _file_digest(file) for role, file in files.items()}
    except OSError:
        pass
    return None


@cache
def _code_digest() -> str:
    """By content, because the version of an edited or development copy says nothing."""
    timm = find_spec("timm")
    folders = [Path(__file__).parents[1] / name for name in ("backbone", "images", "runtime")]
    files = [
        file
        for folder in folders + ([Path(str(timm.origin)).parent] if timm else [])
        for file in sorted(folder.rglob("*.py"))
    ]
    return key_of([_file_digest(file) for file in files])


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _as_tensors(facts: object) -> Tensors:
    return {FACTS: np.frombuffer(json.dumps(facts).encode(), np.uint8)}


def _pop_facts(tensors: Tensors) -> Any:
    return json.loads(tensors.pop(FACTS).tobytes())
