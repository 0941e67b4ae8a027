"""OpenVINO on the CPU."""

import warnings
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import openvino as ov

from oodgate.images.decode import Pixels
from oodgate.images.preprocessing import Preprocessing
from oodgate.options import FloatType, NumberType
from oodgate.runtime.cores import thread_limit
from oodgate.runtime.interface import Outputs
from oodgate.tensors import Tensors

if TYPE_CHECKING:
    from oodgate.backbone.network import Network

GRAPH, WEIGHTS = "graph.xml", "weights.bin"
PRECISIONS: dict[FloatType, str] = {"bf16": "bf16", "fp16": "f16", "fp32": "f32"}


@cache
def core() -> Any:
    return ov.Core()


def cpu_float_types() -> list[FloatType]:
    """Return the float types that this CPU computes in natively, with the fastest first."""
    native = core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [name for name in PRECISIONS if name.upper() in native]


def convert(network: "Network", preprocessing: Preprocessing) -> Any:
    """Convert for one image at a time, so that no answer depends on the others in a batch."""
    import torch

    shape = (1, preprocessing.height, preprocessing.width, 3)
    example = torch.zeros(shape, dtype=torch.uint8)
    with warnings.catch_warnings():
        # The tracer warns of what might go wrong; the probe images tell whether it did.
        warnings.simplefilter("ignore")
        return ov.convert_model(network, example_input=example, input=[(shape, ov.Type.u8)])


def model_to_tensors(model: Any, scratch: Path | None = None) -> Tensors:
    """Serialise a model as two byte arrays, by way of a temporary folder inside `scratch`."""
    with TemporaryDirectory(dir=scratch) as folder:
        files = {GRAPH: Path(folder, "model.xml"), WEIGHTS: Path(folder, "model.bin")}
        ov.serialize(model, *files.values())
        return {name: np.fromfile(file, np.uint8) for name, file in files.items()}


def model_from_tensors(tensors: Tensors) -> Any:
    return core().read_model(tensors[GRAPH].tobytes(), tensors[WEIGHTS].tobytes())


class OpenVinoRuntime:
    """Runs a model on several lanes at once, each with one image and its share of the cores."""

    def __init__(self, model: Any, dtype: FloatType) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": PRECISIONS[dtype],
            "PERFORMANCE_HINT": "THROUGHPUT",
            # Pinned threads would collide with decoding, and with other replicas on the host.
            "ENABLE_CPU_PINNING": False,
            # Zero takes every core in sight, whatever the container's quota.
            "INFERENCE_NUM_THREADS": thread_limit() or 0,
        }
        compiled = core().compile_model(model, "CPU", settings)
        self.name = "OpenVINO on cpu"
        self.dtype: NumberType = dtype
        self.lanes = int(compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))
        self.max_batch = 1
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(self.lanes):
            self._idle.put(compiled.create_infer_request())

    def run(self, pixels: Pixels) -> Outputs:
        request = self._idle.get()
        try:
            results = request.infer(pixels)
        finally:
            self._idle.put(request)
        return Outputs(results[0], results[1])
