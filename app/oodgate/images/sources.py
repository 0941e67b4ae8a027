"""The forms in which a caller may hand over an image."""

import inspect
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from PIL import Image, ImageFile

from oodgate.errors import ImageError, first_line
from oodgate.images.limits import process_budget
from oodgate.options import FilePath

READ_BYTES = 2**20


@runtime_checkable
class BinaryFile(Protocol):
    """An open file, or anything else that is read like one."""

    def read(self, size: int, /) -> bytes: ...


ImageSource: TypeAlias = bytes | bytearray | memoryview | FilePath | BinaryFile | Image.Image


def read_file(path: FilePath) -> bytes:
    with _reading():
        # Before opening, which blocks on a pipe.
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("not a file but a folder, pipe or device: give an image file")
        process_budget().limits.check_file(status.st_size)
        return Path(path).read_bytes()


def read_source(source: ImageSource) -> bytes | Image.Image:
    if isinstance(source, bytes | bytearray | memoryview):
        process_budget().limits.check_file(len(source))
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return read_file(source)
    if isinstance(source, BinaryFile):
        return _read_open_file(source)
    if not isinstance(source, Image.Image):
        raise ImageError(
            f"cannot take this {type(source).__name__} as an image: give a path, a binary file, "
            "its "
            "bytes or a Pillow image (Image.fromarray makes one from an RGB array)"
        )
    if isinstance(source, ImageFile.ImageFile) and source.fp and _is_only_opened(source):
        return _read_open_file(source.fp)
    return source


def _read_open_file(file: Any) -> bytes:
    """Read all of the file, as Pillow does: one that was just written stands at its end."""
    limits, content = process_budget().limits, io.BytesIO()
    with _reading():
        if isinstance(file, io.TextIOBase) or inspect.iscoroutinefunction(file.read):
            raise ImageError(
                "the file does not give bytes: open it in mode 'rb', or await its read()"
            )
        if getattr(file, "seekable", bool)():
            file.seek(0, os.SEEK_END)
            limits.check_file(file.tell())
            file.seek(0)
        while block := file.read(READ_BYTES):
            content.write(block)
            limits.check_file(content.tell())
    return content.getvalue()


def _is_only_opened(image: ImageFile.ImageFile) -> bool:
    """Its file is the better source: Pillow would drop the low bytes of 16-bit colour."""
    return image.format in ("JPEG", "PNG", "TIFF") and bool(image.tile) and image.tell() == 0


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise ImageError(f"cannot read the file: {cause}") from error
