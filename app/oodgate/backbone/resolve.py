"""Asking timm for the weights and preprocessing of the backbone that a user names."""

import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_data_config
from timm.models import parse_model_name
from timm.models._hub import (
    download_cached_file,
    load_model_config_from_path,
    load_state_dict_from_path,
)

from oodgate.backbone import hub
from oodgate.backbone.network import Network, build_network, read_weights, to_tensors
from oodgate.backbone.spec import Backbone, BackboneSpec, ResolvedBackbone
from oodgate.errors import BackboneError, first_line
from oodgate.images.preprocessing import Preprocessing
from oodgate.options import Crop, argument
from oodgate.tensors import Tensors, digest

# What timm reads while it loads weights. The rest may hold local paths, or change with timm.
LOADING_KEYS = (
    "classifier",
    "first_conv",
    "fixed_input_size",
    "input_size",
    "label_offset",
    "num_classes",
)


@dataclass
class _Source:
    name: str
    architecture: str
    arguments: dict[str, Any]
    config: dict[str, Any]
    repository: str | None = None
    folder: Path | None = None


def resolve_backbone(
    name: str,
    *,
    checkpoint: Path | None = None,
    image_size: int | None = None,
    crop: Crop | None = None,
) -> ResolvedBackbone:
    source = _find(name)
    config, arguments = source.config, source.arguments
    preprocessing = _preprocessing(config, image_size, crop)
    if image_size and config.get("fixed_input_size"):
        arguments["img_size"] = image_size
    if checkpoint:
        if not checkpoint.is_file():
            raise BackboneError(f"there is no checkpoint at {checkpoint}: check the path")
        weights = read_weights(checkpoint)
        _adopt_head(source, weights)
    else:
        weights = _published_weights(source)
    spec = BackboneSpec(
        name=source.name,
        architecture=source.architecture,
        arguments=arguments,
        pretrained_config={key: config[key] for key in LOADING_KEYS if key in config},
        repository=source.repository,
        weights_digest=digest(weights),
    )
    backbone = Backbone(spec, preprocessing, weights)
    network = build_network(backbone)
    if checkpoint:
        _refuse_resampling(network, weights, checkpoint)
    head_size = int(network.model.num_classes)
    subset = None if checkpoint else infer_imagenet_subset(config)
    from_timm = not (checkpoint or source.folder) and (
        source.repository is None or source.repository.startswith("timm/")
    )
    labels = _head_labels(config, subset, head_size)
    return ResolvedBackbone(backbone, head_size, labels, not (from_timm or subset), network)


def locate(name: str) -> tuple[str | None, str | None]:
    """Return the kind of name (`hf-hub`, `local-dir` or None) and its repository or folder."""
    kind, location = _parse(name)
    return kind, location if kind else _registered(location).repository


def _parse(name: str) -> tuple[str | None, str]:
    try:
        return parse_model_name(name)
    except (ValueError, AssertionError) as error:
        raise BackboneError(
            f"{name!r} is not a backbone: give a timm name, hf-hub:OWNER/NAME or local-dir:FOLDER"
        ) from error


def _find(name: str) -> _Source:
    kind, location = _parse(name)
    if kind is None:
        return _registered(location)
    on_hub = kind == "hf-hub"
    folder = hub.fetch(location, ["config.json"]).parent if on_hub else Path(location).expanduser()
    try:
        config, architecture, arguments = load_model_config_from_path(folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BackboneError(
            f"{name} has no timm config.json: check the name, or write one with timm's save_for_hf"
        ) from error
    if on_hub:
        return _Source(name, architecture, arguments, config, repository=location)
    return _Source(architecture, architecture, arguments, config, folder=folder)


def _registered(name: str) -> _Source:
    try:
        found = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # An unknown tag.
        found = None
    if found is None:
        close = difflib.get_close_matches(name, timm.list_pretrained(), n=2, cutoff=0.5)
        advice = f"did you mean {' or '.join(close)}?" if close else "see timm.list_pretrained()"
        raise BackboneError(f"timm has no backbone named {name!r}: {advice}")
    architecture = name.partition(".")[0]
    full_name = f"{architecture}.{found.tag}" if found.tag else architecture
    return _Source(full_name, architecture, {}, found.to_dict(), repository=found.hf_hub_id)


def _published_weights(source: _Source) -> Tensors:
    if source.repository:
        return read_weights(hub.fetch(source.repository, hub.WEIGHT_FILES))
    if not (source.folder or source.config.get("url")):
        raise BackboneError(
            f"timm has no weights for {source.name}: give yours with {argument('checkpoint')}"
        )
    try:
        if source.folder:
            return to_tensors(load_state_dict_from_path(source.folder))
        return read_weights(Path(download_cached_file(source.config["url"], check_hash=False)))
    except Exception as error:  # Downloading and unpickling fail in many ways.
        raise BackboneError(
            f"cannot load the weights of {source.name} ({first_line(error)}): "
            f"give them with {argument('checkpoint')}"
        ) from error


def _adopt_head(source: _Source, weights: Tensors) -> None:
    """Size the head to the checkpoint's; at any other size timm would make a random one."""
    names = source.config.get("classifier") or "head"
    classifier = weights.get(f"{names if isinstance(names, str) else names[0]}.weight")
    source.config["num_classes"] = 0 if classifier is None else len(classifier)
    for stale in ("label_names", "label_offset"):
        source.config.pop(stale, None)
    source.arguments.pop("num_classes", None)
    source.name, source.repository = source.architecture, None


def _refuse_resampling(network: Network, weights: Tensors, checkpoint: Path) -> None:
    """Refuse weights that timm has quietly rescaled, which would change the model's labels."""
    for name, value in network.model.state_dict().items():
        if name in weights and weights[name].size != value.numel():
            raise BackboneError(
                f"{checkpoint} was trained at another input or patch size: "
                f"give its own with {argument('image_size')} and {argument('backbone')}"
            )


def _preprocessing(config: dict[str, Any], size: int | None, crop: Crop | None) -> Preprocessing:
    data = resolve_data_config({"img_size": size, "crop_mode": crop}, pretrained_cfg=config)
    if config.get("input_size", (3,))[0] != 3:
        raise BackboneError("the backbone does not take three colour channels: use one that does")
    _, height, width = data.pop("input_size")
    return Preprocessing(width=width, height=height, **data)


def _head_labels(config: dict[str, Any], subset: str | None, size: int) -> list[str] | None:
    names = config.get("label_names") or (subset and ImageNetInfo(subset).label_names())
    if isinstance(names, dict):
        names = [names.get(str(index), index) for index in range(size)]
    return [str(name) for name in names] if names and len(names) == size else None
