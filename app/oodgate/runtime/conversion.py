"""Converting a tuned backbone for OpenVINO in a child process.

Each tuned gate is a new model. A server that converted it itself would hold torch in memory from
then on, and its requests would wait for the interpreter while the model is traced.
"""

import logging
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Any

from oodgate.backbone.spec import Backbone
from oodgate.errors import OodgateError
from oodgate.runtime.openvino_runtime import convert, model_from_tensors, model_to_tensors

logger = logging.getLogger(__name__)


def convert_in_child(backbone: Backbone) -> Any | None:
    """Return the converted model, or None if the child fails for a reason that it cannot name."""
    logger.info("Converting the tuned backbone")
    command, paths = [sys.executable, "-P", "-m", __name__], os.pathsep.join(sys.path)
    with suppress(OSError, subprocess.CalledProcessError):
        child = subprocess.run(
            command,
            input=pickle.dumps(backbone),
            capture_output=True,
            check=True,
            env=os.environ | {"PYTHONPATH": paths},
        )
        if isinstance(result := pickle.loads(child.stdout), OodgateError):
            raise result
        return model_from_tensors(result)
    return None


def _convert_stdin() -> object:
    from oodgate.backbone.network import build_network

    backbone = pickle.load(sys.stdin.buffer)
    try:
        return model_to_tensors(convert(build_network(backbone), backbone.preprocessing))
    except OodgateError as error:
        return error


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as answer:
        # Whatever a library prints must not end up in the answer.
        os.dup2(2, 1)
        pickle.dump(_convert_stdin(), answer)
