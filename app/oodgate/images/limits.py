"""What one image may cost, and the memory that all decodes of a process share."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from PIL import Image
from pydantic import ByteSize, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from oodgate.errors import ImageError, OodgateError
from oodgate.images.preprocessing import Size

MIB = 2**20


class Limits(BaseSettings):
    """The limits from the environment. Their lowest values still admit a gate's probe images."""

    model_config = SettingsConfigDict(env_prefix="OODGATE_", env_ignore_empty=True, frozen=True)

    max_image_bytes: ByteSize = Field(default=ByteSize(512 * MIB), ge=MIB)
    max_image_pixels: int = Field(default=250_000_000, ge=2_000_000)
    max_image_memory: ByteSize = Field(default=ByteSize(1536 * MIB), ge=32 * MIB)
    max_decode_memory: ByteSize = Field(default=ByteSize(2048 * MIB), ge=32 * MIB)

    def check_file(self, length: int) -> None:
        if length > self.max_image_bytes:
            raise _refusal(f"file is over {self.max_image_bytes / MIB:,.0f} MiB", "BYTES")

    def check_pixels(self, size: Size) -> None:
        if size[0] * size[1] > self.max_image_pixels:
            excess = f"{size[0]} x {size[1]}, over {self.max_image_pixels:,}"
            raise _refusal(f"has too many pixels ({excess})", "PIXELS")


class Budget:
    """Grants memory in order of arrival, so that small images cannot starve a large one."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.taken = 0
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, amount: int) -> Iterator[None]:
        """Wait until `amount` bytes are free and hold them. Refuse an amount that never fits."""
        each, total = self.limits.max_image_memory, self.limits.max_decode_memory
        if amount > (most := min(each, total)):
            raise ImageError(
                f"the image needs about {amount / MIB:,.0f} MiB of memory to decode, over "
                f"{most / MIB:,.0f} MiB: scale it down, or raise "
                + ("OODGATE_MAX_IMAGE_MEMORY" if each < total else "OODGATE_MAX_DECODE_MEMORY"),
                status=413,
            )
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            try:
                self._changed.wait_for(
                    lambda: self._queue[0] is ticket and self.taken + amount <= total
                )
                self.taken += amount
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self.taken -= amount
                self._changed.notify_all()


@cache
def process_budget() -> Budget:
    """Return the budget of this process, whose limits are read on first use."""
    try:
        return Budget(Limits())
    except ValidationError as error:
        problem = error.errors()[0]
        variable = f"OODGATE_{problem['loc'][0]}".upper()
        # Not an ImageError, which a batch would blame on each of its images.
        raise OodgateError(
            f"{variable} cannot be {problem['input']!r} ({problem['msg']}): change or unset it",
            status=500,
        ) from error


def lift_pillow_limit() -> None:
    """Turn off Pillow's limit on pixels, so that only oodgate's limits apply.

    This affects the whole process, so only oodgate's own processes may call it.
    """
    Image.MAX_IMAGE_PIXELS = None


def _refusal(excess: str, limit: str) -> ImageError:
    return ImageError(
        f"the image {excess}: scale it down, or raise OODGATE_MAX_IMAGE_{limit}", status=413
    )
