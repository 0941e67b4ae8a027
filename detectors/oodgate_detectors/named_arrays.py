"""Converts dataclasses to named arrays and back. A nested field is named `outer/inner`."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_type_hints

import numpy as np

from oodgate_detectors.stats.arrays import Array


def flatten(value: Any, prefix: str = "") -> dict[str, Array]:
    """Return a dataclass's fields as named arrays, without those that are keyword-only or None."""
    arrays: dict[str, Array] = {}
    for field in fields(value):
        part = getattr(value, field.name)
        if is_dataclass(part):
            arrays |= flatten(part, f"{prefix}{field.name}/")
        elif part is not None and not field.kw_only:
            arrays[prefix + field.name] = np.asarray(part, order="C")
    return arrays


def unflatten(kind: Any, arrays: Mapping[str, Array], prefix: str = "") -> Any:
    """Build the dataclass `kind` from what `flatten` returned. A missing array raises KeyError."""
    hints, parts = get_type_hints(kind), list[Any]()
    for field in fields(kind):
        if field.kw_only:
            continue
        name, hint = prefix + field.name, hints[field.name]
        optional = isinstance(hint, UnionType)
        hint = get_args(hint)[0] if optional else hint
        if not is_dataclass(hint):
            parts.append(hint(arrays[name]) if hint in (bool, float) else arrays[name])
        elif optional and not any(key.startswith(f"{name}/") for key in arrays):
            parts.append(None)
        else:
            parts.append(unflatten(hint, arrays, f"{name}/"))
    return kind(*parts)
