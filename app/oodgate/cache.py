"""The cache folder, whose entries carry a checksum so that a damaged one is never used."""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from errno import ENOSPC
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import platformdirs
from pydantic import ByteSize, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from oodgate.errors import OodgateError
from oodgate.files import replacing
from oodgate.tensors import Tensors, digest

logger = logging.getLogger(__name__)

Kind: TypeAlias = Literal["features", "backbones", "models"]

# Room for ImageNet with 1,024 features and 1,000 logits, twice.
DEFAULT_SIZE = "20GiB"
# The cache must not take the room that the gate itself needs.
LEAST_FREE_BYTES = 2**30
# Converted models stay, because a server may have nothing else to start from.
EVICTED: tuple[Kind, ...] = ("features", "backbones")
# Only such files are ever deleted: the folder may be one that holds the user's own as well.
# Those with a leading dot are still being written, or their writer was killed.
OWN_NAME = re.compile(r"\.?[0-9a-f]{32}(-[0-9a-f]{32})?\.(entry|xml|bin|sha256)")


class CacheFile(NamedTuple):
    used: float
    size: int
    path: Path


def root() -> Path:
    place = os.environ.get("OODGATE_CACHE_DIR") or platformdirs.user_cache_dir("oodgate")
    return Path(place).expanduser()


def size_limit() -> int:
    given = os.environ.get("OODGATE_CACHE_SIZE") or DEFAULT_SIZE
    try:
        return TypeAdapter(ByteSize).validate_python(given)
    except ValidationError as error:
        raise OodgateError(
            f"OODGATE_CACHE_SIZE cannot be {given!r}: give a size such as 50GB, or 0 for no cache"
        ) from error


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class CacheEntries:
    """The entries under one key. None is ever changed, so processes need no lock to share them.

    An entry is a safetensors file whose name ends in the checksum of its key and content.
    """

    def __init__(self, kind: Kind, key: str) -> None:
        self._folder, self._key = root() / kind, key
        self._limit = size_limit() if kind in EVICTED else None

    def entries(self) -> list[Path]:
        with suppress(OSError):
            return [] if self._limit == 0 else sorted(self._folder.glob(f"{self._key}-*.entry"))
        return []

    def first(self) -> Tensors | None:
        """Return the content of the first sound entry, if there is one."""
        return next(filter(None, map(self.read, self.entries())), None)

    def read(self, entry: Path) -> Tensors | None:
        """Return an entry's content, or None if it is damaged or another process has deleted it."""
        try:
            with safe_open(entry, "numpy", backend="pread") as file:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except OSError:
            return None
        except (SafetensorError, AttributeError, KeyError, TypeError, ValueError):
            tensors = {}
        if entry != self._path(tensors):
            self.discard(entry)
            return None
        with suppress(OSError):
            os.utime(entry)
        return tensors

    def discard(self, entry: Path) -> None:
        logger.warning("Ignoring the damaged cache entry %s", entry)
        with suppress(OSError):
            entry.unlink()

    def write(self, tensors: Tensors) -> None:
        """Add an entry, or raise OSError if the folder cannot take it."""
        # safetensors would save a transposed array wrongly.
        tensors = {name: np.asarray(value, order="C") for name, value in tensors.items()}
        content = save(tensors)
        if self._limit is not None:
            if len(content) > self._limit:
                return
            _evict(self._limit - len(content))
        with replacing(self._path(tensors)) as temporary:
            if self._limit and shutil.disk_usage(self._folder).free < LEAST_FREE_BYTES + len(
                content
            ):
                raise OSError(ENOSPC, "the disk is nearly full")
            temporary.write_bytes(content)

    def _path(self, tensors: Tensors) -> Path:
        return self._folder / f"{self._key}-{digest(tensors, {'key': self._key})[:32]}.entry"


def describe() -> list[tuple[str, str]]:
    def size(count: int) -> str:
        return ByteSize(count).human_readable(separator=" ")

    sizes = {kind: sum(file.size for file in _files([kind])) for kind in get_args(Kind)}
    return [
        ("Folder", f"{root()} (OODGATE_CACHE_DIR)"),
        *((kind.capitalize(), size(count)) for kind, count in sizes.items()),
        ("Limit", f"{size(size_limit())} for {' and '.join(EVICTED)} (OODGATE_CACHE_SIZE)"),
    ]


def clear() -> str:
    """Delete every entry, and say how much that was."""
    files = list(_files(get_args(Kind)))
    for file in files:
        file.path.unlink(missing_ok=True)
    return ByteSize(sum(file.size for file in files)).human_readable(separator=" ")


def _evict(most_bytes: int) -> None:
    """Keep the entries that were used last."""
    for file in sorted(_files(EVICTED), reverse=True):
        most_bytes -= file.size
        if most_bytes < 0:
            file.path.unlink(missing_ok=True)


def _files(kinds: Iterable[Kind]) -> Iterator[CacheFile]:
    for kind in kinds:
        for path in (root() / kind).glob("*"):
            if OWN_NAME.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    yield CacheFile(status.st_mtime, status.st_size, path)
