"""The first frame of a GIF."""

from PIL.GifImagePlugin import GifImageFile

from oodgate.images.formats.frame import PillowFrame, Stream


class _File(GifImageFile):
    # Otherwise opening takes a canvas for the next frame, before any limit has been asked.
    disposal_method = property(lambda _: 0, lambda _, method: None)


def open_gif(data: bytes) -> PillowFrame:
    return PillowFrame(_File(Stream(data)))
