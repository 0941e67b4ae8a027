import threading

import numpy as np
import pytest

from oodgate import BackboneError, ImageError
from oodgate.backbone.network import build_network
from oodgate.gate.file import read_gate
from oodgate.runtime.pipeline import Pipeline
from oodgate.runtime.torch_runtime import TorchRuntime
from tests.helpers import files_in


@pytest.fixture
def pipeline(gate_file):
    """The runtime and batching that CUDA uses, on the CPU."""
    backbone = read_gate(gate_file).content.backbone
    runtime = TorchRuntime(build_network(backbone), "cpu", "fp32", (1, 4, 8))
    return Pipeline(runtime, backbone.preprocessing)


def features(outputs):
    return outputs.features


def test_waiting_images_form_batches_and_keep_their_own_rows(pipeline, fresh, monkeypatch):
    files = files_in(fresh)[:20]
    alone = [pipeline.submit(file, features).result() for file in files]
    sizes, run, release = [], pipeline.runtime.run, threading.Event()

    def held_run(pixels):
        release.wait(30)
        sizes.append(len(pixels))
        return run(pixels)

    monkeypatch.setattr(pipeline.runtime, "run", held_run)
    futures = [pipeline.submit(file, features) for file in files]
    assert isinstance(pipeline.submit(b"junk", features).exception(), ImageError)
    release.set()
    np.testing.assert_allclose([future.result() for future in futures], alone, atol=1e-4)
    assert (max(sizes), sum(sizes)) == (8, 20)


def test_a_failed_run_is_reported_until_one_succeeds(pipeline, photo, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pipeline.runtime, "_network", lambda pixels: pixels.view(7, -1))
        assert isinstance(pipeline.submit(photo, features).exception(), BackboneError)
    assert not pipeline.working
    assert pipeline.submit(photo, features).result().shape == (1, 512)
    assert pipeline.working
