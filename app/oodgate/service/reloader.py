"""The gate being served, which is replaced when its file changes."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from PIL import Image

from oodgate.errors import OodgateError
from oodgate.gate.content import GateContent
from oodgate.gate.file import example_gate_path, read_gate
from oodgate.gate.gate import Gate
from oodgate.service.admission import Admission
from oodgate.service.metrics import Metrics
from oodgate.service.periodic import PeriodicThread
from oodgate.service.settings import AppSettings

logger = logging.getLogger(__name__)

CHECK_SECONDS = 1
BLANK = Image.new("RGB", (8, 8))


class GateReloader:
    """The one owner of the served gate. It never closes a gate that was `loaded` by the user."""

    def __init__(
        self, settings: AppSettings, loaded: Gate | None, metrics: Metrics, admission: Admission
    ) -> None:
        self._settings, self._loaded = settings, loaded
        self._metrics, self._admission = metrics, admission
        self._gate: Gate | None = None
        self._path = (settings.gate or example_gate_path()).absolute()
        self._watched = loaded.path if loaded else self._path
        # The file's fingerprints. A loaded gate's file may have changed since it was read.
        self._last_seen = self._last_read = None if loaded else _fingerprint(self._path)
        # Reading now reports a bad file before the server starts to answer.
        self._first = None if loaded else read_gate(self._path)
        seconds = settings.reload_seconds or CHECK_SECONDS
        self.thread = PeriodicThread("oodgate-reload", seconds, self._check, self._close_gate)

    @property
    def gate(self) -> Gate:
        """The current gate. Read it once for a request, because the next read may give another."""
        if (gate := self._gate) is None:
            raise OodgateError("the gate is still loading: try again shortly", status=503)
        return gate

    def start(self) -> None:
        """Start the gate and watch its file. This is slow if a backbone must be converted."""
        # An embedded backbone's weights need not stay in memory.
        sealed, self._first = self._first, None
        device, dtype = self._settings.device, self._settings.dtype
        self.set_gate(self._loaded or Gate.start(sealed or read_gate(self._path), device, dtype))
        self.thread.start()

    def set_gate(self, gate: Gate) -> None:
        """Warm a gate and serve it. The old one's threads end once no request holds it."""
        # A gate that is closed or cannot score fails here. Every lane's first run is slow.
        gate.classify(BLANK)
        list(gate.classify_many([BLANK] * gate.pipeline.runtime.lanes))
        self._admission.size_for(gate.pipeline)
        self._metrics.record_gate(gate)
        self._gate = gate

    def _close_gate(self) -> None:
        gate, self._gate, self._last_read = self._gate, None, None
        # A reloaded gate may share the pipeline of the user's.
        if gate and not (self._loaded and gate.pipeline is self._loaded.pipeline):
            gate.close()

    def _check(self) -> None:
        if not self.gate.pipeline.working:
            # A gateway sends nothing while /ready is 503, so only this can notice a recovery.
            with suppress(Exception):
                self.gate.classify(BLANK)
        if self._watched and self._settings.reload_seconds:
            before, self._last_seen = self._last_seen, _fingerprint(self._watched)
            # A file that changed since the last check may still be being copied.
            if before == self._last_seen != self._last_read:
                self._last_read = before
                self._reload(self._watched)

    def _reload(self, path: Path) -> None:
        old = self.gate
        try:
            sealed = read_gate(path)
            if sealed.info.gate == old.info.gate:
                return
            if reused := _can_share_pipeline(sealed.content, old):
                self.set_gate(Gate(sealed, old.pipeline, old.device, old.dtype))
            else:
                self.set_gate(Gate.start(sealed, old.device, old.dtype))
        except Exception as error:  # Whatever the new file does, the old gate keeps serving.
            self._metrics.reload_failed.inc()
            logger.error(
                "Still serving gate %s, because the new one was refused: %s",
                old.info.gate,
                error,
                exc_info=not isinstance(error, OodgateError),
            )
        else:
            self._metrics.reloaded.inc()
            fields = {"gate": sealed.info.gate, "backbone_reused": reused}
            logger.info("Switched to gate %s", sealed.info.gate, extra={"fields": fields})


def _fingerprint(path: Path) -> tuple[int, ...]:
    """Identify a file's version. Links are followed each time, since Kubernetes swaps them."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _can_share_pipeline(content: GateContent, gate: Gate) -> bool:
    new, old = content.metadata, gate.info
    same = (new.backbone, new.preprocessing) == (old.backbone, old.preprocessing)
    if not same or new.calibration.dtype != old.calibration.dtype:
        return False
    check = partial(content.probes.reproduced_by, preprocessing=new.preprocessing)
    return gate.pipeline.borrow_lane(check)
