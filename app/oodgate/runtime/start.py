"""Starting a backbone that has no gate yet, and so has no recorded probe features."""

from oodgate.backbone.cached import backbone_key, cached
from oodgate.backbone.spec import ResolvedBackbone
from oodgate.options import Device, Dtype
from oodgate.runtime.pipeline import Pipeline
from oodgate.runtime.probes import Probes
from oodgate.runtime.selection import open_runtime
from oodgate.tensors import Tensors


def start_pipeline(
    resolved: ResolvedBackbone, device: Device, dtype: Dtype
) -> tuple[Pipeline, Probes]:
    backbone, probes = resolved.backbone, reference_probes(resolved)
    runtime = open_runtime(backbone, probes, device=device, dtype=dtype, network=resolved.network)
    return Pipeline(runtime, backbone.preprocessing), probes


def reference_probes(resolved: ResolvedBackbone) -> Probes:
    """Record what every runtime must reproduce: torch in float32, or an int8 model's own output."""
    backbone = resolved.backbone
    if backbone.spec.int8:
        from oodgate.runtime.int8 import int8_runtime

        return Probes.record(int8_runtime(backbone), backbone.preprocessing)

    def record() -> Tensors:
        from oodgate.runtime.torch_runtime import TorchRuntime

        runtime = TorchRuntime(resolved.built_network(), "cpu", "fp32")
        return Probes.record(runtime, backbone.preprocessing).tensors()

    return Probes.parse(cached(["probes", backbone_key(backbone)], record))
