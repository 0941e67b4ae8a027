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
from oodgate.service.periodic import PeriodicThread
from oodgate.service.uploads.encoded import Upload

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 1
PAUSE_SECONDS = 30
MOST_PENDING_BYTES = 32 * 2**20
# Small files count as this much, which bounds their number and so the time to add them up.
LEAST_FILE_BYTES = 64 * 2**10


class RejectStore:
    """Writes images to a folder in the background. When it is full, nothing more is written."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._pending: deque[Upload] = deque()
        self._pending_bytes = 0
        self._paused_until = 0.0
        self._pending_lock = threading.Lock()
        self.thread = PeriodicThread(
            "oodgate-rejects", FLUSH_SECONDS, self._flush_if_due, self.flush
        )
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Workers and replicas may share the folder, and must stay under its cap together.
            self._folder_lock = FileLock(folder / ".lock")
            with self._folder_lock:
                pass
        except OSError as error:
            raise OodgateError(
                f"cannot write into {folder} ({error.strerror}): check the setting rejects_dir "
                "(OODGATE_REJECTS_DIR)"
            ) from error

    def add(self, image: Upload) -> None:
        """Queue an image without waiting. It is skipped if the disk cannot keep up."""
        with self._pending_lock:
            if self._pending_bytes < MOST_PENDING_BYTES and time.monotonic() >= self._paused_until:
                self._pending.append(image)
                self._pending_bytes += len(image)

    def flush(self) -> None:
        try:
            with self._folder_lock:
                with self._pending_lock:
                    images, self._pending, self._pending_bytes = self._pending, deque(), 0
                if images and not self._write(images):
                    self._pause("it is full, so move some out or raise OODGATE_REJECTS_MAX_BYTES")
        except OSError as error:
            self._pause(str(error.strerror))

    def _flush_if_due(self) -> None:
        if self._pending and time.monotonic() >= self._paused_until:
            self.flush()

    def _write(self, images: deque[Upload]) -> bool:
        """Write images until the folder is full, and return whether all were written."""
        with os.scandir(self._folder) as entries:
            sizes = [entry.stat().st_size for entry in entries if entry.name != ".lock"]
        used = sum(max(size, LEAST_FILE_BYTES) for size in sizes)
        for image in images:
            data = image() if callable(image) else image
            # With a hash for a name, a repeat is kept once and no caller's text reaches a path.
            name = f"{hashlib.sha256(data).hexdigest()[:32]}.{identify(data).lower()}"
            if not (self._folder / name).exists():
                used += max(len(data), LEAST_FILE_BYTES)
                if used > self._max_bytes:
                    return False
                with replacing(self._folder / name) as temporary:
                    temporary.write_bytes(data)
        return True

    def _pause(self, cause: str) -> None:
        self._paused_until = time.monotonic() + PAUSE_SECONDS
        logger.warning("Rejected images are not being kept in %s: %s", self._folder, cause)
