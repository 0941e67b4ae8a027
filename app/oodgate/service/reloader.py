"""Keeping the service's gate the one in the file, and its readiness true."""

import logging
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from PIL import Image

from oodgate.errors import OodgateError
from oodgate.gate.content import GateContent
from oodgate.gate.file import example_gate_path, read_gate
from oodgate.gate.gate import Gate
from oodgate.service.service import Service

logger = logging.getLogger(__name__)

CHECK_SECONDS = 1
BLANK = Image.new("RGB", (8, 8))


class GateReloader:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._settings = service.settings
        self._path = self._settings.gate or example_gate_path()
        self._tried = _fingerprint(self._path)
        self._first = [read_gate(self._path)]

    def start_gate(self) -> None:
        """Slow where the backbone has to be fetched or converted."""
        sealed = self._first.pop()  # An embedded backbone's weights need not stay in memory.
        gate = Gate.start(sealed, self._settings.device, self._settings.dtype)
        self._service.set_gate(_warmed(gate))

    def watch(self, stop: threading.Event) -> None:
        seconds, before = self._settings.reload_seconds, self._tried
        while not stop.wait(seconds or CHECK_SECONDS):
            if not self._service.gate.pipeline.working:
                # A gateway sends nothing while /ready is 503, so only this finds a recovery.
                with suppress(Exception):
                    self._service.gate.classify(BLANK)
            # The same twice, so that a file that is still being copied is left alone.
            now = _fingerprint(self._path) if seconds else before
            if now == before != self._tried:
                self._tried = now
                self._reload()
            before = now

    def _reload(self) -> None:
        old = self._service.gate
        try:
            sealed = read_gate(self._path)
            if sealed.info.gate == old.info.gate:
                return
            if reused := _runs_on(sealed.content, old):
                gate = Gate(sealed, old.pipeline, old.device, old.dtype)
            else:
                gate = Gate.start(sealed, old.device, old.dtype)
            self._service.set_gate(_warmed(gate))
        except Exception as error:  # Whatever the new file does, the old gate keeps serving.
            self._service.metrics.not_reloaded.inc()
            logger.error(
                "Still serving gate %s, because the new one was refused: %s",
                old.info.gate,
                error,
                exc_info=not isinstance(error, OodgateError),
            )
        else:
            self._service.metrics.reloaded.inc()
            fields = {"gate": sealed.info.gate, "backbone_reused": reused}
            logger.info("Took up gate %s", sealed.info.gate, extra={"fields": fields})


def _fingerprint(path: Path) -> tuple[int, ...]:
    """Follows links afresh each time, which is how Kubernetes swaps a mounted file."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _runs_on(content: GateContent, gate: Gate) -> bool:
    new, old = content.metadata, gate.info
    same = (new.backbone, new.preprocessing) == (old.backbone, old.preprocessing)
    if not same or new.calibration.dtype != old.calibration.dtype:
        return False
    check = partial(content.probes.reproduced_by, preprocessing=new.preprocessing)
    return gate.pipeline.borrow_lane(check)


def _warmed(gate: Gate) -> Gate:
    """Every lane's first run is slow, and a gate that cannot score fails here."""
    for future in [gate.submit(BLANK) for _ in range(gate.pipeline.runtime.lanes)]:
        future.result()
    return gate
