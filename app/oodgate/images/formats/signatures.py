"""Telling a file's format from its first bytes."""

import re

from oodgate.errors import ImageError

HEAD_LENGTH = 4096
# An AVIF may lead with a brand that it shares with HEIC, so AVIF is asked first.
SIGNATURES = {
    name: re.compile(pattern, re.DOTALL)
    for name, pattern in {
        "JPEG": rb"\xff\xd8\xff",
        "PNG": rb"\x89PNG\r\n\x1a\n",
        "WebP": rb"RIFF....WEBP",
        "AVIF": rb"....ftyp(?:....){0,8}avi[fs]",
        "HEIC": rb"....ftyp(?:hei[cxms]|hev[cxms]|mif1|msf1)",
        "TIFF": rb"II[*+]\0|MM\0[*+]",
        "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
        "GIF": rb"GIF8[79]a",
    }.items()
}
OTHER_KINDS = {
    "a PDF document": rb"\A.{0,1024}%PDF-",
    "a web page": rb"<!doctype html|<html",
    "an SVG drawing": rb"<(?:\w+:)?svg\b|<!doctype svg",
    "a JPEG XL": rb"\A\xff\x0a|\A....JXL ",
    "a video or a camera's raw file": rb"\A....ftyp",
}


def identify(data: bytes) -> str:
    """Return the format's name, or raise an ImageError that says what the file is instead."""
    if not data:
        raise ImageError("the image is empty: send the file's bytes", status=400)
    for name, signature in SIGNATURES.items():
        if signature.match(data):
            return name
    for kind, pattern in OTHER_KINDS.items():
        if re.search(pattern, data[:HEAD_LENGTH], re.DOTALL | re.IGNORECASE):
            raise unsupported(kind)
    raise ImageError(f"not a readable image: use one of {', '.join(SIGNATURES)}", status=415)


def unsupported(kind: str) -> ImageError:
    return ImageError(f"not a readable image but {kind}: export it as JPEG or PNG", status=415)
