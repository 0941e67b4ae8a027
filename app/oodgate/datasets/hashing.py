"""Hashing files, to find copies and to key cached features."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from oodgate.errors import ImageError
from oodgate.images.white_level import may_be_deep

THREADS = 8
# A task for each file would cost more than hashing it.
FILES_A_TASK = 64
BLOCK_BYTES = 1 << 18


class Fingerprint(NamedTuple):
    """The first 8 bytes of a file's SHA-256, and whether it may have over 8 bits a channel."""

    content_hash: int
    may_be_deep: bool


def fingerprints(paths: Sequence[Path]) -> Iterator[Fingerprint | ImageError]:
    """Yield each file's fingerprint in order, or the reason why it has none."""

    def task(start: int) -> list[Fingerprint | ImageError]:
        return [_fingerprint(path) for path in paths[start : start + FILES_A_TASK]]

    with ThreadPoolExecutor(THREADS) as pool:
        for found in pool.map(task, range(0, len(paths), FILES_A_TASK)):
            yield from found


def hash_bytes(content: bytes) -> int:
    return _shortened(hashlib.sha256(content).digest())


def _fingerprint(path: Path) -> Fingerprint | ImageError:
    try:
        # Pipes and devices have no size either, and reading them may never end.
        if not path.stat().st_size:
            return ImageError("the file is empty")
        with path.open("rb", buffering=0) as file:
            digest = hashlib.sha256(head := file.read(BLOCK_BYTES))
            while block := file.read(BLOCK_BYTES):
                digest.update(block)
    except OSError as error:
        return ImageError(f"cannot read the file: {error.strerror}")
    except UnicodeEncodeError:
        return ImageError("this locale cannot spell the file's name: set PYTHONUTF8=1")
    return Fingerprint(_shortened(digest.digest()), may_be_deep(head))


def _shortened(digest: bytes) -> int:
    return int.from_bytes(digest[:8])
