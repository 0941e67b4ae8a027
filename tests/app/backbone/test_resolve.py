import numpy as np
import pytest
import timm
import torch

from oodgate import BackboneError
from oodgate.backbone.resolve import resolve_backbone
from oodgate.images.decode import decode
from oodgate.runtime.torch_runtime import TorchRuntime


@pytest.mark.parametrize(
    ("architecture", "arguments"),
    [
        ("vit_tiny_patch16_224", {}),
        ("vit_tiny_patch16_224", {"global_pool": "avg", "depth": 2}),
        ("vit_small_patch14_reg4_dinov2", {"img_size": 112, "depth": 2}),
        ("deit_tiny_distilled_patch16_224", {"depth": 2}),
        ("mobilenetv3_small_050", {}),
    ],
)
def test_a_saved_model_gives_timms_features_and_logits(architecture, arguments, photo, tmp_path):
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=3, **arguments).eval()
    timm.models.save_for_hf(
        model, tmp_path, {"label_names": ["c", "a", "b"]}, arguments, safe_serialization=True
    )
    image = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(photo)[None]
    if "img_size" in arguments:
        data = timm.data.resolve_data_config({"img_size": 112}, model=model)
        image = timm.data.create_transform(**data)(photo)[None]
    with torch.inference_mode():
        features = model.forward_head(model.forward_features(image), pre_logits=True)
        logits = model(image)

    resolved = resolve_backbone(f"local-dir:{tmp_path}")
    pixels = np.stack([decode(photo, resolved.backbone.preprocessing)])
    outputs = TorchRuntime(resolved.network, "cpu", "fp32").run(pixels)

    np.testing.assert_allclose(outputs.features, features, atol=1e-4)
    np.testing.assert_allclose(outputs.logits, logits, atol=1e-4)
    assert (resolved.head_labels, resolved.custom) == (["c", "a", "b"], True)
    assert str(tmp_path) not in resolved.backbone.spec.model_dump_json()


def test_a_hub_name_is_the_registered_model():
    plain, hub = map(resolve_backbone, ["resnet18", "hf-hub:timm/resnet18.a1_in1k"])
    assert plain.backbone.spec.name == "resnet18.a1_in1k"
    assert plain.backbone.spec.weights_digest == hub.backbone.spec.weights_digest
    assert plain.backbone.preprocessing == hub.backbone.preprocessing
    assert (hub.custom, hub.head_labels[0]) == (False, "n01440764")


def test_a_checkpoint_is_never_quietly_adapted(tmp_path):
    path = tmp_path / "model.pth"
    torch.save(timm.create_model("vit_tiny_patch16_224", img_size=96).state_dict(), path)
    with pytest.raises(BackboneError, match="`image_size`"):
        resolve_backbone("vit_tiny_patch16_224", checkpoint=path)
    with pytest.raises(BackboneError, match="do not fit resnet18"):
        resolve_backbone("resnet18", checkpoint=path)
    assert resolve_backbone("vit_tiny_patch16_224", checkpoint=path, image_size=96).custom


def test_a_pickled_model_is_not_run(tmp_path):
    torch.save(torch.nn.Linear(1, 1), tmp_path / "model.pth")
    with pytest.raises(BackboneError, match="state_dict"):
        resolve_backbone("resnet18", checkpoint=tmp_path / "model.pth")


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("resnet18.a1_in1", "did you mean resnet18.a1_in1k"),
        ("resnot18", "no backbone named"),
        ("timm/resnet18", "hf-hub:OWNER/NAME"),
        ("local-dir:absent", "config.json"),
    ],
)
def test_unknown_names(name, phrase):
    with pytest.raises(BackboneError, match=phrase):
        resolve_backbone(name)


@pytest.mark.parametrize(("key", "prefix"), [("model_state_dict", ""), ("state_dict", "model.")])
def test_common_checkpoint_layouts(tmp_path, key, prefix):
    state = timm.create_model("resnet10t", num_classes=3).state_dict()
    torch.save({"epoch": 1, key: {prefix + name: state[name] for name in state}}, tmp_path / "m.pt")
    resolved = resolve_backbone("resnet10t", checkpoint=tmp_path / "m.pt")
    assert torch.equal(resolved.network.model.fc.weight, state["fc.weight"])
