"""Knowing files by their content."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oodgate.errors import ImageError

THREADS = 8
# A task for each file would cost more than hashing it.
FILES_A_TASK = 64
BLOCK_BYTES = 1 << 18


def content_hashes(paths: Sequence[Path]) -> Iterator[int | ImageError]:
    """For each file in order, the first 8 bytes of its SHA-256, or why it has none."""

    def task(start: int) -> list[int | ImageError]:
        return [_content_hash(path) for path in paths[start : start + FILES_A_TASK]]

    with ThreadPoolExecutor(THREADS) as pool:
        for hashes in pool.map(task, range(0, len(paths), FILES_A_TASK)):
            yield from hashes


def hash_bytes(content: bytes) -> int:
    return _shortened(hashlib.sha256(content).digest())


def _content_hash(path: Path) -> int | ImageError:
    digest = hashlib.sha256()
    try:
        # Pipes and devices have no size either, and reading them may never end.
        if not path.stat().st_size:
            return ImageError("the file is empty")
        with path.open("rb", buffering=0) as file:
            while block := file.read(BLOCK_BYTES):
                digest.update(block)
    except OSError as error:
        return ImageError(f"cannot read the file: {error.strerror}")
    except UnicodeEncodeError:
        return ImageError("this locale cannot spell the file's name: set PYTHONUTF8=1")
    return _shortened(digest.digest())


def _shortened(digest: bytes) -> int:
    return int.from_bytes(digest[:8])
