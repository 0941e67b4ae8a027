"""Looking a backbone up by name, through the cache."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodgate.backbone.cached import backbone_key, cached, file_digest
from oodgate.backbone.spec import Backbone, BackboneSpec, ResolvedBackbone
from oodgate.images.preprocessing import Preprocessing, WhiteLevel
from oodgate.options import Crop
from oodgate.tensors import Tensors

# An entry holds its JSON beside the weights, under a name that no weight can have.
FACTS = ".facts"
# timm takes a folder's weights from one of the files with these endings.
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pth.tar", ".bin")


def find_backbone(
    name: str,
    *,
    checkpoint: Path | None = None,
    image_size: int | None = None,
    crop: Crop | None = None,
    white_level: WhiteLevel | None = None,
) -> ResolvedBackbone:
    """Do what `resolve_backbone` does, from the cache where the backbone's files are unchanged."""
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
    return ResolvedBackbone(backbone, head_size, head_labels, custom, network)


def weights_of(backbone: Backbone) -> Tensors:
    def read() -> Tensors:
        from oodgate.backbone.network import fetch_weights

        return fetch_weights(backbone)

    return backbone.weights or cached(["weights", backbone.spec.weights_digest], read)


def linear_head(backbone: Backbone) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """Return the weight (K, d) and bias (K,) of the backbone's head, if it is one linear layer."""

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


def _file_digests(name: str, checkpoint: Path | None) -> dict[str, str] | None:
    """Hash every file that timm reads for this backbone, or return None if one is missing."""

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
            return {role: file_digest(file) for role, file in files.items()}
    except OSError:
        pass
    return None


def _as_tensors(facts: object) -> Tensors:
    return {FACTS: np.frombuffer(json.dumps(facts).encode(), np.uint8)}


def _pop_facts(tensors: Tensors) -> Any:
    return json.loads(tensors.pop(FACTS).tobytes())
