"""The forms in which a caller may hand over an image."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from PIL import Image, ImageFile

from oodgate.errors import ImageError, first_line
from oodgate.images.limits import process_budget

FilePath: TypeAlias = str | os.PathLike[str]
ImageSource: TypeAlias = bytes | bytearray | memoryview | FilePath | Image.Image


def read_file(path: FilePath, length: int = -1) -> bytes:
    """The whole file, or its first `length` bytes."""
    with _reading():
        # Before opening, which blocks on a pipe.
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("not a file but a folder, pipe or device: give an image file")
        process_budget().limits.check_file(status.st_size)
        with Path(path).open("rb") as file:
            return file.read(length)


def read_source(source: ImageSource) -> bytes | Image.Image:
    if isinstance(source, bytes | bytearray | memoryview):
        process_budget().limits.check_file(len(source))
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return read_file(source)
    if not isinstance(source, Image.Image):
        raise ImageError(
            f"cannot take this {type(source).__name__} as an image: give a path, a file's bytes "
            "or a Pillow image (Image.fromarray makes one from an RGB array)"
        )
    if isinstance(source, ImageFile.ImageFile) and source.fp and _is_only_opened(source):
        with _reading():
            process_budget().limits.check_file(source.fp.seek(0, os.SEEK_END))
            source.fp.seek(0)
            return source.fp.read()
    return source


def _is_only_opened(image: ImageFile.ImageFile) -> bool:
    """Its file is the better source: Pillow would drop the low bytes of 16-bit colour."""
    return image.format in ("JPEG", "PNG", "TIFF") and bool(image.tile) and image.tell() == 0


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise ImageError(f"cannot read the file: {cause}") from error
