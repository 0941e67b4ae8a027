"""From any source to its frame, within the limits and with every failure explained."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from PIL import Image

from oodgate.errors import ImageError, OodgateError, first_line
from oodgate.vision.formats import identify
from oodgate.vision.frame import Frame, PillowFrame
from oodgate.vision.limits import process_budget
from oodgate.vision.readers import READERS


@contextmanager
def opened(source: bytes | Image.Image) -> Iterator[Frame]:
    """Whatever the frame raises inside the block becomes an ImageError."""
    name = identify(source) if isinstance(source, bytes) else "Pillow"
    try:
        frame = READERS[name](source) if isinstance(source, bytes) else PillowFrame(source)
        if min(frame.size) < 1:
            raise ValueError("it has no pixels")
        process_budget().limits.check_pixels(frame.size)
        yield frame
    except OodgateError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(
            f"the image has too many pixels for a {name}: scale it down", status=413
        ) from error
    except MemoryError as error:
        raise ImageError(
            "the memory ran out while decoding the image: scale it down", status=413
        ) from error
    except Exception as error:  # The decoders raise many types on bad data.
        raise ImageError(
            f"the {name} image is truncated or damaged ({first_line(error)}): copy or save it again"
        ) from error


def room_for(frame: Frame, extra: int = 0) -> AbstractContextManager[None]:
    return process_budget().reserve(frame.memory() + extra)
