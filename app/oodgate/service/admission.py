"""The limits on the requests, images and bytes that are in progress at once."""

from oodgate.runtime.pipeline import Pipeline
from oodgate.service.errors import overloaded
from oodgate.service.metrics import Metrics
from oodgate.service.settings import AppSettings

LEAST_QUEUE_REQUESTS = 128


class Admission:
    """Counts the work in progress, and refuses more with a 503 at a limit.

    A batch counts as one request, so that single images still get in. The counts have no lock:
    only the event loop's thread may change them.
    """

    def __init__(self, settings: AppSettings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._max_bytes = max(settings.max_queue_bytes, settings.max_body_bytes)
        self._max_requests = self._requests = self._images = self._bytes = 0

    def size_for(self, pipeline: Pipeline) -> None:
        default = max(LEAST_QUEUE_REQUESTS, 4 * pipeline.depth)
        self._max_requests = self._settings.max_queue_requests or default

    def can_admit(self, length: int) -> bool:
        return self._requests < self._max_requests and self._bytes + length <= self._max_bytes

    def reserve_bytes(self, count: int) -> None:
        """Count bytes as they arrive, so that a slow upload holds no more than it has sent."""
        if self._bytes + count > self._max_bytes:
            raise overloaded()
        self._bytes += count
        self._metrics.queue_bytes.set(self._bytes)

    def release_bytes(self, count: int) -> None:
        self.reserve_bytes(-count)

    def admit(self, images: int) -> None:
        too_many = self._images and self._images + images > self._settings.max_queue_images
        if self._requests >= self._max_requests or (images > 1 and too_many):
            raise overloaded()
        self._count(1, images)

    def release(self, images: int) -> None:
        self._count(-1, -images)

    def _count(self, requests: int, images: int) -> None:
        self._requests += requests
        self._images += images
        self._metrics.queue_images.set(self._images)
