"""The code that CUDA runs, on the CPU."""

import numpy as np
import pytest
import torch

from oodgate import BackboneError
from oodgate.backbone.network import build_network
from oodgate.gate.file import read_gate
from oodgate.images.decode import decode
from oodgate.runtime.selection import batching_runtimes
from oodgate.runtime.torch_runtime import CUDA_SIZES, TorchRuntime
from tests.helpers import files_in


@pytest.fixture(scope="module")
def content(gate_file):
    return read_gate(gate_file).content


@pytest.fixture
def network(content):
    """Notes the size of each batch that reaches it."""
    network = build_network(content.backbone)
    network.sizes = []
    network.register_forward_pre_hook(lambda _, inputs: network.sizes.append(len(inputs[0])))
    return network


@pytest.fixture(scope="module")
def pixels(content, fresh):
    return np.stack([decode(f, content.metadata.preprocessing) for f in files_in(fresh)[::30]])


@pytest.fixture(scope="module")
def alone(content, pixels):
    return TorchRuntime(build_network(content.backbone), "cpu", "fp32").run(pixels).features


def limit_memory(network, images):
    def check(_, inputs):
        if len(inputs[0]) > images:
            raise torch.OutOfMemoryError("CUDA out of memory")

    network.register_forward_pre_hook(check)


def overflow(network, dtype, spoils=lambda pixels: slice(None)):
    def spoil(_, inputs, outputs):
        if torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == dtype:
            outputs[0][spoils(inputs[0])] = torch.inf

    network.register_forward_hook(spoil)


def test_batches_are_padded_to_fixed_sizes_and_the_padding_changes_nothing(network, pixels, alone):
    runtime = TorchRuntime(network, "cpu", "fp32", CUDA_SIZES)
    for rows in (slice(0, 9), slice(9, 11), slice(3, 4)):
        np.testing.assert_allclose(runtime.run(pixels[rows]).features, alone[rows], atol=1e-4)
    assert network.sizes == [16, 4, 1]


def test_every_size_is_warm_before_the_runtime_is_handed_out(content, network):
    next(batching_runtimes(content.backbone, content.probes, ["fp32"], network, "cpu"))
    assert sorted(network.sizes) == list(CUDA_SIZES)


def test_out_of_memory_shrinks_the_batch_and_loses_no_image(network, pixels, alone, caplog):
    limit_memory(network, 4)
    runtime = TorchRuntime(network, "cpu", "fp32", CUDA_SIZES)
    np.testing.assert_allclose(runtime.run(pixels).features, alone, atol=1e-4)
    assert (runtime.max_batch, network.sizes) == (4, [16, 8, 4, 4, 4])
    assert "batches now hold 4" in caplog.text


def test_no_memory_for_one_image_is_an_error(network, pixels):
    limit_memory(network, 0)
    with pytest.raises(BackboneError, match="too little free memory"):
        TorchRuntime(network, "cpu", "fp32", CUDA_SIZES).run(pixels)


def test_only_the_image_that_overflows_runs_again_in_fp32(network, pixels, alone):
    second = torch.from_numpy(pixels[1])
    overflow(network, torch.bfloat16, lambda batch: (batch == second).flatten(1).all(1))
    runtime = TorchRuntime(network, "cpu", "bf16", CUDA_SIZES)
    errors = np.abs(runtime.run(pixels[:3]).features - alone[:3]).max(axis=1)
    assert errors[1] < 1e-4 < errors[0] < 1
    assert (runtime.overflows, network.sizes) == (1, [4, 1])


def test_a_type_that_always_overflows_is_passed_over(content, network):
    overflow(network, torch.bfloat16)
    found = batching_runtimes(content.backbone, content.probes, ["bf16", "fp32"], network, "cpu")
    assert next(found).dtype == "fp32"
