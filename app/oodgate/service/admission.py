"""The bounds on waiting work. For the event loop's thread only."""

from oodgate.runtime.pipeline import Pipeline
from oodgate.service.errors import overloaded
from oodgate.service.metrics import Metrics
from oodgate.service.settings import Settings

LEAST_QUEUE_REQUESTS = 128


class Admission:
    """A batch counts as one request, so that it leaves room for single images."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings = settings
        self._metrics = metrics
        self._most_bytes = max(settings.max_queue_bytes, settings.max_body_bytes)
        self._most_requests = 0
        self._requests = self._images = self._bytes = 0

    def size_for(self, pipeline: Pipeline) -> None:
        usual = max(LEAST_QUEUE_REQUESTS, 4 * pipeline.depth)
        self._most_requests = self._settings.max_queue_requests or usual

    def admits(self, length: int) -> bool:
        return self._requests < self._most_requests and self._bytes + length <= self._most_bytes

    def take_bytes(self, count: int) -> None:
        """Taken as they arrive, so that a slow upload holds no more than it has sent."""
        if self._bytes + count > self._most_bytes:
            raise overloaded()
        self._bytes += count
        self._metrics.queue_bytes.set(self._bytes)

    def free_bytes(self, count: int) -> None:
        self.take_bytes(-count)

    def admit(self, images: int) -> None:
        too_many = self._images and self._images + images > self._settings.max_queue_images
        if self._requests >= self._most_requests or (images > 1 and too_many):
            raise overloaded()
        self._move(1, images)

    def release(self, images: int) -> None:
        self._move(-1, -images)

    def _move(self, requests: int, images: int) -> None:
        self._requests += requests
        self._images += images
        self._metrics.queue_images.set(self._images)
