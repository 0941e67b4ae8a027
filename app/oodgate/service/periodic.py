"""A background thread that repeats a step until it is stopped."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue


class PeriodicThread:
    """Calls `step` every so many seconds, and `cleanup` once it is stopped. It can be restarted."""

    def __init__(
        self, name: str, seconds: float, step: Callable[[], None], cleanup: Callable[[], None]
    ) -> None:
        self._name, self._seconds, self._step, self._cleanup = name, seconds, step, cleanup
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        # The garbage collector may call `stop` on this very thread, where an Event could deadlock.
        self._stop: SimpleQueue[None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        self._thread.start()

    def stop(self, timeout: float | None) -> bool:
        """Ask the thread to end, and return whether it has done so within the timeout."""
        if not self._thread:
            return True
        self._stop.put(None)
        if self._thread is not threading.current_thread():
            self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while True:
            with suppress(Empty):
                self._stop.get(timeout=self._seconds)
                break
            self._step()
        self._cleanup()
