"""Writing a file so that readers see all of it or none."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oodgate.errors import OodgateError
from oodgate.options import FilePath, argument


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary neighbour of `path`, which takes its place if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not `tempfile`, whose mode 0600 would keep a container's user from reading the result.
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def check_folder(path: Path, option: str, error: type[OodgateError] = OodgateError) -> None:
    """Refuse a place that cannot be written to before the work, not after."""
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise error(f"cannot write into {folder}: choose another place with {argument(option)}")


def optional_path(path: FilePath | None) -> Path | None:
    return Path(path) if path else None
