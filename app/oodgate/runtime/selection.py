"""Choosing the fastest runtime that reproduces a backbone's probe features."""

import ctypes
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, get_args

from oodgate.backbone.spec import Backbone
from oodgate.errors import BackboneError, OodgateError, first_line
from oodgate.images.decode import decode
from oodgate.options import Device, Dtype, FloatType, NumberType, argument
from oodgate.runtime.interface import Runtime
from oodgate.runtime.probes import Probes

if TYPE_CHECKING:
    from oodgate.backbone.network import Network

logger = logging.getLogger(__name__)

FINEST_LAST: tuple[FloatType, ...] = ("bf16", "fp16", "fp32")


def open_runtime(
    backbone: Backbone,
    probes: Probes,
    *,
    device: Device = "auto",
    dtype: Dtype = "auto",
    coarsest: NumberType = "bf16",
    network: "Network | None" = None,
) -> Runtime:
    """Return the fastest runtime that gives the recorded probe features.

    `auto` takes no number type that is coarser than `coarsest`, the one in which the gate was
    calibrated, because rounding noise that the threshold has not seen lowers the TPR.
    """
    if device not in get_args(Device) or dtype not in get_args(Dtype):
        raise OodgateError(
            "device must be auto, cpu or cuda, and dtype auto, fp32, bf16, fp16 or int8"
        )
    if backbone.spec.int8:
        runtimes = _int8_runtimes(backbone, device, dtype)
    elif dtype == "int8" or coarsest == "int8":
        raise BackboneError(
            f"the gate has no int8 model: use {argument('dtype', 'auto')}, or fit one with int8"
        )
    else:
        allowed = FINEST_LAST[FINEST_LAST.index(coarsest) :] if dtype == "auto" else (dtype,)
        if takes_cuda(device):
            runtimes = batching_runtimes(backbone, probes, allowed, network, "cuda")
        else:
            runtimes = _cpu_runtimes(backbone, allowed, network)
    for runtime in runtimes:
        if probes.reproduced_by(runtime, backbone.preprocessing):
            return runtime
    advice = (
        f"use {argument('dtype', 'auto')}"
        if dtype in ("bf16", "fp16")
        else "fit the gate again here"
    )
    raise BackboneError(f"{backbone.spec.name} does not give the expected features here: {advice}")


def takes_cuda(device: Device) -> bool:
    on_cuda = device != "cpu" and _has_cuda()
    if device == "cuda" and not on_cuda:
        raise BackboneError(
            f"torch finds no CUDA device: check the driver, or use {argument('device', 'cpu')}"
        )
    return on_cuda


def trains_in_bf16(device: str) -> bool:
    """Say whether the device computes in bf16 natively. Emulated, it is far slower than fp32."""
    if device == "cuda":
        import torch

        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    from oodgate.runtime.openvino_runtime import cpu_float_types

    return "bf16" in cpu_float_types()


def _has_cuda() -> bool:
    try:
        # Asking torch first would import it on every machine that has no GPU.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def batching_runtimes(
    backbone: Backbone,
    probes: Probes,
    allowed: Sequence[FloatType],
    network: "Network | None",
    device: str,
) -> Iterator[Runtime]:
    """Yield warmed torch runtimes that take batches, as a GPU needs."""
    from oodgate.backbone.network import build_network
    from oodgate.runtime.torch_runtime import CUDA_SIZES, TorchRuntime

    network = network or build_network(backbone)
    # On a GPU fp16 is as fast as bf16, and finer.
    for dtype in sorted(allowed, key=lambda name: name != "fp16"):
        runtime = TorchRuntime(network, device, dtype, CUDA_SIZES)
        runtime.warm(decode(probes.images[0], backbone.preprocessing))
        # A type that overflows on a plain image would have most images run twice.
        if not runtime.overflows or len(allowed) == 1:
            yield runtime


def _int8_runtimes(backbone: Backbone, device: Device, dtype: Dtype) -> Iterator[Runtime]:
    from oodgate.runtime.int8 import int8_runtime

    if device == "cuda" or dtype not in ("auto", "int8"):
        raise BackboneError(
            f"this gate runs in int8 on a CPU only: leave out {argument('device')} and "
            f"{argument('dtype')}, "
            f"or fit it again with {argument('dtype', 'bf16')}"
        )
    yield int8_runtime(backbone)


def _cpu_runtimes(
    backbone: Backbone, allowed: Sequence[FloatType], network: "Network | None"
) -> Iterator[Runtime]:
    from oodgate.runtime.conversion import convert_in_child
    from oodgate.runtime.model_cache import load_model, store_model
    from oodgate.runtime.openvino_runtime import OpenVinoRuntime, convert, cpu_float_types

    dtypes = [dtype for dtype in cpu_float_types() if dtype in allowed]
    if not dtypes:
        raise BackboneError(
            f"this CPU cannot compute in {allowed[0]}: use {argument('dtype', 'auto')}"
        )
    model = load_model(backbone)
    apart = model is None and backbone.changes and "torch" not in sys.modules
    if apart and (model := convert_in_child(backbone)) is not None:
        store_model(backbone, model)
    if model is not None:
        yield from (OpenVinoRuntime(model, dtype) for dtype in dtypes)

    from oodgate.backbone.network import build_network
    from oodgate.runtime.torch_runtime import TorchRuntime

    network = network or build_network(backbone)
    try:
        model = convert(network, backbone.preprocessing)
        runtimes = (OpenVinoRuntime(model, dtype) for dtype in dtypes)
        first = next(runtimes)
        store_model(backbone, model)
        yield first
        yield from runtimes
    except Exception as error:  # Tracing runs the model's own code, which may raise anything.
        logger.warning("OpenVINO cannot run this model (%s), so torch does", first_line(error))
    yield TorchRuntime(network, "cpu", dtypes[-1])
