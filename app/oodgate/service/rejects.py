"""Keeping rejected images, to label and fit again."""

import hashlib
import logging
import os
import threading
import time
from collections import deque
from pathlib import Path

from filelock import FileLock

from oodgate.errors import OodgateError
from oodgate.files import replacing
from oodgate.images.formats.signatures import identify
from oodgate.service.scheduler import Upload

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 1
PAUSE_SECONDS = 30
MOST_PENDING_BYTES = 32 * 2**20
# Small files count as this much, which bounds their number and so the time to add them up.
LEAST_FILE_BYTES = 64 * 2**10


class Rejects:
    """Never deletes: a full folder takes no more until the operator moves some out."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._pending: deque[Upload] = deque()
        self._pending_bytes = 0
        self._paused_until = 0.0
        self._changing = threading.Lock()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Workers and replicas may share the folder, and so its cap.
            self._writing = FileLock(folder / ".lock")
            with self._writing:
                pass
        except OSError as error:
            raise OodgateError(
                f"cannot write into {folder} ({error.strerror}): check OODGATE_REJECTS_DIR"
            ) from error
        threading.Thread(target=self._keep_flushing, name="oodgate-rejects", daemon=True).start()

    def offer(self, image: Upload) -> None:
        """Never waits: what the disk cannot keep up with is not kept."""
        with self._changing:
            if self._pending_bytes < MOST_PENDING_BYTES and time.monotonic() >= self._paused_until:
                self._pending.append(image)
                self._pending_bytes += len(image)

    def flush(self) -> None:
        try:
            with self._writing:
                with self._changing:
                    images, self._pending, self._pending_bytes = self._pending, deque(), 0
                if images and not self._write(images):
                    self._pause("it is full, so move some out or raise OODGATE_REJECTS_MAX_BYTES")
        except OSError as error:
            self._pause(str(error.strerror))

    def _keep_flushing(self) -> None:
        while True:
            time.sleep(FLUSH_SECONDS)
            if self._pending and time.monotonic() >= self._paused_until:
                self.flush()

    def _write(self, images: deque[Upload]) -> bool:
        """Whether all fitted."""
        with os.scandir(self._folder) as entries:
            sizes = [entry.stat().st_size for entry in entries if entry.name != ".lock"]
        used = sum(max(size, LEAST_FILE_BYTES) for size in sizes)
        for image in images:
            data = image() if callable(image) else image
            # Named by content: repeats are kept once, and no caller's text reaches a path.
            name = f"{hashlib.sha256(data).hexdigest()[:32]}.{identify(data).lower()}"
            if not (self._folder / name).exists():
                used += max(len(data), LEAST_FILE_BYTES)
                if used > self._most_bytes:
                    return False
                with replacing(self._folder / name) as temporary:
                    temporary.write_bytes(data)
        return True

    def _pause(self, cause: str) -> None:
        self._paused_until = time.monotonic() + PAUSE_SECONDS
        logger.warning("Rejected images are not being kept in %s: %s", self._folder, cause)
