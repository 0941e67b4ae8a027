"""Image classification that knows when to say "I don't know"."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from oodgate.errors import BackboneError, DataError, GateError, ImageError, OodgateError

if TYPE_CHECKING:
    from oodgate.evaluation.evaluate import evaluate
    from oodgate.evaluation.figures import Evaluation
    from oodgate.fitting.calibrate import calibrate
    from oodgate.fitting.fit import fit
    from oodgate.fitting.report import Report
    from oodgate.gate.gate import Gate
    from oodgate.gate.verdict import Verdict
    from oodgate.service.api.app import create_app

# These libraries report usage unless told not to before their first import.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "BackboneError",
    "DataError",
    "Evaluation",
    "Gate",
    "GateError",
    "ImageError",
    "OodgateError",
    "Report",
    "Verdict",
    "calibrate",
    "create_app",
    "evaluate",
    "fit",
]

# Imported on first use, so that `oodgate --help` loads none of the heavy libraries.
_HOMES = {
    "Gate": "gate.gate",
    "Verdict": "gate.verdict",
    "Report": "fitting.report",
    "fit": "fitting.fit",
    "calibrate": "fitting.calibrate",
    "evaluate": "evaluation.evaluate",
    "Evaluation": "evaluation.figures",
    "create_app": "service.api.app",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
