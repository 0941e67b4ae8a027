"""Walking folders for image files, past the clutter that systems and tools leave in them."""

import os
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path

from oodgate.errors import DataError
from oodgate.images.formats.signatures import HEAD_LENGTH, SIGNATURES

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .mpo .png .tif .tiff .webp".split()  # noqa: SIM905
)
# These are listed only to be reported. By content, most camera raw files would pass for TIFF.
UNREAD_SUFFIXES = frozenset(
    (  # noqa: SIM905
        ".arw .cr2 .cr3 .dng .nef .orf .pef .raf .raw .rw2 .srw "
        ".dcm .exr .hdr .j2k .jp2 .jxl .pbm .pgm .pnm .ppm .psd .qoi .svg .tga"
    ).split()
)
CLUTTER = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def image_files(folder: Path) -> Iterator[Path]:
    """Yield the images at any depth in a fixed order. Links are followed, but not up the tree."""
    return _walk(folder, _folders_above(folder), _is_image)


def files_with_suffix(
    folder: Path, suffixes: Container[str], ignored: Iterable[Path]
) -> Iterator[Path]:
    """Yield such files at any depth as `image_files` does, without entering `ignored` folders."""
    seen = _folders_above(folder) | {path.resolve() for path in ignored}
    return _walk(folder, seen, lambda entry: _suffix(entry.name) in suffixes and entry.is_file())


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the subfolders and the images that lie directly in a folder."""
    entries = _entries(folder)
    return (
        [folder / entry.name for entry in entries if _is_folder(entry)],
        [folder / entry.name for entry in entries if _is_image(entry)],
    )


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder) if _is_folder(entry)]


def holds_images(folder: Path) -> bool:
    return any(image_files(folder))


def has_image_suffix(name: str) -> bool:
    suffix = _suffix(name)
    return suffix in IMAGE_SUFFIXES or suffix in UNREAD_SUFFIXES


def starts_as_image(path: str | Path) -> bool:
    """Return whether a file has an image's signature. One that cannot be opened counts too."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            head = file.read(HEAD_LENGTH)
    except OSError:
        return True  # It is then reported as unreadable, rather than ignored.
    return any(signature.match(head) for signature in SIGNATURES.values())


def absolute(path: Path) -> Path:
    """Make a path absolute without following links, so that a link keeps its own name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122  Far quicker than a Path.


def _folders_above(folder: Path) -> set[Path]:
    return {*folder.resolve().parents, *(parent.resolve() for parent in absolute(folder).parents)}


def _walk(
    folder: Path, seen: set[Path], wanted: Callable[[os.DirEntry[str]], bool]
) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    for entry in _entries(folder):
        if _is_folder(entry):
            yield from _walk(folder / entry.name, seen, wanted)
        elif wanted(entry):
            yield folder / entry.name


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = (entry for entry in entries if not entry.name.startswith(CLUTTER))
            return sorted(visible, key=lambda entry: entry.name)
    except OSError as error:
        raise DataError(
            f"cannot list {folder} ({error.strerror}): check its permissions"
        ) from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112


def _is_image(entry: os.DirEntry[str]) -> bool:
    # A broken link may have stood for an image or a whole class.
    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
        return True
    return entry.is_file() and (has_image_suffix(entry.name) or starts_as_image(entry.path))
