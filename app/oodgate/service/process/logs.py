"""The log of `oodgate serve`: one JSON object a line, on stderr."""

import json
import logging
import warnings
from datetime import UTC, datetime


class JsonFormatter(logging.Formatter):
    """Formats a record as JSON, with the keys of `extra={"fields": {...}}` added."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    number = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(level=max(logging.WARNING, number), handlers=[handler], force=True)
    logging.captureWarnings(True)
    ours = logging.getLogger("oodgate")
    ours.handlers.clear()
    ours.setLevel(number)
    # These libraries warn about bad uploads, but the caller is already told what is wrong.
    warnings.filterwarnings("ignore", module="PIL")
    for name in ("PIL", "imagecodecs", "python_multipart"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
