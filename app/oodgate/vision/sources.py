"""The forms in which a caller may hand over an image."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from oodgate.errors import ImageError, first_line
from oodgate.vision.limits import process_budget

FilePath: TypeAlias = str | os.PathLike[str]
ImageSource: TypeAlias = (
    bytes | bytearray | memoryview | FilePath | IO[bytes] | Image.Image | NDArray[np.uint8]
)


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
    if isinstance(source, str | os.PathLike):
        return read_file(source)
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, bytes | bytearray | memoryview):
        process_budget().limits.check_file(memoryview(source).nbytes)
        return bytes(source)
    if isinstance(source, ImageFile.ImageFile) and source.fp and _is_unread_lossless(source):
        return _read_stream(source.fp)
    return source if isinstance(source, Image.Image) else _read_stream(source)


def _is_unread_lossless(image: ImageFile.ImageFile) -> bool:
    """Such a file still has the low bytes that Pillow is about to drop from 16-bit colour."""
    return image.format in ("PNG", "TIFF") and bool(image.tile) and image.tell() == 0


def _read_stream(file: IO[bytes]) -> bytes:
    limits, data = process_budget().limits, bytearray()
    if not hasattr(file, "read"):
        raise ImageError(
            f"cannot take a {type(file).__name__} as an image: give a path, a file's bytes, "
            "a binary file, a Pillow image or a uint8 array"
        )
    with _reading():
        if hasattr(file, "seekable") and file.seekable():
            limits.check_file(file.seek(0, os.SEEK_END) or 0)
            file.seek(0)
        if not isinstance(file.read(0), bytes):
            raise ImageError("the file is open as text: open it with mode 'rb'")
        while chunk := file.read(2**20):
            data += chunk
            limits.check_file(len(data))
    return bytes(data)


def _from_array(array: NDArray[np.uint8]) -> Image.Image:
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise ImageError(
            f"cannot take a {array.dtype} array of shape {array.shape} as an image: give uint8 "
            "of shape (height, width), or (height, width, 3 or 4) in RGB order"
        )
    process_budget().limits.check_pixels((pixels.shape[1], pixels.shape[0]))
    return Image.fromarray(pixels)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise ImageError(f"cannot read the file: {cause}") from error
