"""Caching what torch works out about a backbone, so that a second fit need not import torch."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from oodgate.backbone.spec import Backbone
from oodgate.cache import CacheEntries, key_of
from oodgate.tensors import Tensors

LIBRARIES = ("imagecodecs", "openvino", "pillow", "pillow-heif", "timm", "torch")


@cache
def library_versions() -> dict[str, str]:
    """Return the versions of the libraries that shape features, without importing them."""
    versions = {}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def backbone_key(backbone: Backbone) -> str:
    spec = backbone.spec.model_dump(mode="json", exclude={"name"})
    return key_of(spec, backbone.preprocessing.model_dump(mode="json"))


def cached(
    key: list[Any], compute: Callable[[], Tensors], still_true: Callable[[], bool] = lambda: True
) -> Tensors:
    """Return the tensors stored under `key`, or compute them and store them if `still_true()`."""
    entries = CacheEntries("backbones", key_of(key, library_versions(), _code_digest()))
    if tensors := entries.first():
        return tensors
    tensors = compute()
    if still_true():
        # The feature cache, in the same folder, says so if it cannot be written.
        with suppress(OSError):
            entries.write(tensors)
    return tensors


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _code_digest() -> str:
    """Hash timm's source and ours, since the version of an edited copy says nothing."""
    packages = [Path(__file__).parents[1]]
    if timm := find_spec("timm"):
        packages.append(Path(str(timm.origin)).parent)
    return key_of([file_digest(file) for each in packages for file in sorted(each.rglob("*.py"))])
