import os

import numpy as np
import pytest
import timm
import torch

from oodgate.backbone import cached, resolve
from oodgate.backbone.lookup import find_backbone, linear_head, weights_of
from oodgate.runtime.start import reference_probes
from oodgate.runtime.torch_runtime import TorchRuntime
from oodgate.tensors import digest
from tests.helpers import SMALL


@pytest.fixture(autouse=True)
def resolved(tmp_path, monkeypatch):
    """The names that timm had to be asked for."""
    monkeypatch.setenv("OODGATE_CACHE_DIR", str(tmp_path / "cache"))
    names, real = [], resolve.resolve_backbone
    monkeypatch.setattr(
        resolve, "resolve_backbone", lambda name, **rest: names.append(name) or real(name, **rest)
    )
    return names


def tiny(seed=0, name="test_resnet", **arguments):
    torch.manual_seed(seed)
    return timm.create_model(name, **{"num_classes": 3} | arguments).eval()


def facts(found):
    backbone = found.backbone
    weights = digest(weights_of(found.backbone))
    assert weights == backbone.spec.weights_digest
    return backbone.spec, backbone.preprocessing, found.head_size, found.head_labels, found.custom


@pytest.mark.parametrize("name", [SMALL["backbone"], f"hf-hub:timm/{SMALL['backbone']}"])
def test_a_published_backbone_is_resolved_once(name, resolved):
    first, second = (find_backbone(name, image_size=64) for _ in range(2))
    assert facts(first) == facts(second)
    assert find_backbone(name, image_size=64, white_level=4095).backbone.preprocessing.white_level
    assert resolved == [name]


def test_other_options_or_another_timm_are_resolved_again(tmp_path, resolved, monkeypatch):
    timm.models.save_for_hf(tiny(), tmp_path / "model", safe_serialization=True)
    name = f"local-dir:{tmp_path / 'model'}"
    assert find_backbone(name, image_size=32).backbone.preprocessing.width == 32
    assert find_backbone(name, image_size=48).backbone.preprocessing.width == 48
    assert find_backbone(name, crop="squash").backbone.preprocessing.crop_mode == "squash"
    monkeypatch.setattr(cached, "_code_digest", lambda: "an edited timm")
    find_backbone(name, crop="squash")
    assert len(resolved) == 4


def test_a_checkpoint_is_known_by_its_content(tmp_path, resolved):
    path, seen = tmp_path / "model.pth", []
    for seed in (0, 1, 0):
        torch.save(tiny(seed).state_dict(), path)
        os.utime(path, (0, 0))
        found = find_backbone("test_resnet", checkpoint=path, image_size=32)
        np.testing.assert_array_equal(
            weights_of(found.backbone)["fc.weight"], tiny(seed).fc.weight.detach()
        )
        seen.append((facts(found), reference_probes(found).features.tolist()))
    assert seen[0] == seen[2]
    assert seen[0][1] != seen[1][1]
    assert len(resolved) == 2


def test_a_folders_weights_and_labels_are_known_by_their_content(tmp_path):
    for seed, labels in [(0, "abc"), (0, "cba"), (1, "cba")]:
        config = {"label_names": list(labels)}
        timm.models.save_for_hf(tiny(seed), tmp_path / "model", config, safe_serialization=True)
        found = find_backbone(f"local-dir:{tmp_path / 'model'}")
        assert found.head_labels == list(labels)
        np.testing.assert_array_equal(
            weights_of(found.backbone)["fc.weight"], tiny(seed).fc.weight.detach()
        )


def test_a_checkpoint_replaced_while_it_is_read_is_not_remembered(tmp_path, monkeypatch):
    path, real = tmp_path / "model.pth", resolve.read_weights
    torch.save(tiny(0).state_dict(), path)
    with monkeypatch.context() as patch:
        replaced = lambda path: torch.save(tiny(1).state_dict(), path) or real(path)  # noqa: E731
        patch.setattr(resolve, "read_weights", replaced)
        find_backbone("test_resnet", checkpoint=path)
    torch.save(tiny(0).state_dict(), path)
    weights = weights_of(find_backbone("test_resnet", checkpoint=path).backbone)
    np.testing.assert_array_equal(weights["fc.weight"], tiny(0).fc.weight.detach())


@pytest.mark.parametrize("name", ["test_resnet", "dla46_c"])
def test_the_linear_head_gives_the_networks_logits(name, tmp_path):
    # DLA's head is a 1 x 1 convolution.
    torch.save(tiny(name=name).state_dict(), tmp_path / "model.pth")
    found = find_backbone(name, checkpoint=tmp_path / "model.pth", image_size=64)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    features, logits = TorchRuntime(found.built_network(), "cpu", "fp32").run(pixels)
    for weight, bias in (linear_head(found.backbone), linear_head(found.backbone)):
        assert weight.dtype == bias.dtype == np.float64
        np.testing.assert_allclose(features @ weight.T + bias, logits, rtol=1e-3, atol=1e-4)


def test_a_backbone_without_a_head(tmp_path):
    torch.save(tiny(num_classes=0).state_dict(), tmp_path / "model.pth")
    backbone = find_backbone("test_resnet", checkpoint=tmp_path / "model.pth").backbone
    assert [linear_head(backbone), linear_head(backbone)] == [None, None]
