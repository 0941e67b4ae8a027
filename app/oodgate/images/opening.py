"""Opening a file with its format's reader, within the limits, and explaining any failure."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile

from oodgate.errors import ImageError, OodgateError, first_line
from oodgate.images.formats.frame import Frame, PillowFrame, Stream
from oodgate.images.formats.heif import AvifFrame, HeicFrame
from oodgate.images.formats.jpeg import JpegFrame
from oodgate.images.formats.png import PngFrame
from oodgate.images.formats.signatures import identify
from oodgate.images.formats.tiff import open_tiff
from oodgate.images.formats.webp import WebpFrame
from oodgate.images.limits import process_budget


class _FirstGifFrame(GifImageFile):
    # Otherwise opening takes a canvas for the next frame, before any limit has been checked.
    disposal_method = property(lambda _: 0, lambda _, method: None)


# Never `Image.open`, which would also try whatever plugins a host program has registered.
READERS: dict[str, Callable[[bytes], Frame]] = {
    "JPEG": JpegFrame,
    "PNG": PngFrame,
    "WebP": WebpFrame,
    "AVIF": AvifFrame,
    "HEIC": HeicFrame,
    "TIFF": open_tiff,
    # Run-length coded rows are gathered and copied before they reach the image.
    "BMP": lambda data: PillowFrame(BmpImageFile(Stream(data)), decoder_bytes=2),
    "GIF": lambda data: PillowFrame(_FirstGifFrame(Stream(data))),
}

# libpng remarks on every interlaced file, though nothing is wrong with it.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace" not in record.getMessage())


@contextmanager
def opened(source: bytes | Image.Image) -> Iterator[Frame]:
    """Yield the image's frame. Any failure inside the block becomes an ImageError."""
    name = identify(source) if isinstance(source, bytes) else "Pillow"
    try:
        frame = READERS[name](source) if isinstance(source, bytes) else PillowFrame(source)
        if min(frame.size) < 1:
            raise ValueError("it has no pixels")
        process_budget().limits.check_pixels(frame.size)
        yield frame
    except OodgateError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(
            f"the {name} image has more pixels than this program lets Pillow read: scale it down, "
            f"or raise PIL.Image.MAX_IMAGE_PIXELS, which is {Image.MAX_IMAGE_PIXELS:,}",
            status=413,
        ) from error
    except MemoryError as error:
        raise ImageError(
            "the memory ran out while decoding the image: scale it down", status=413
        ) from error
    except Exception as error:  # The decoders raise many types on bad data.
        raise ImageError(
            f"the {name} image is truncated or damaged ({first_line(error)}): copy or save it again"
        ) from error
