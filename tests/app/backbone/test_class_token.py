import pytest
import torch
from timm.models.vision_transformer import VisionTransformer

from oodgate.backbone.class_token import ClassTokenBlock, skip_unread_tokens


@pytest.mark.parametrize(
    ("options", "skips"),
    [
        ({}, True),
        ({"qk_norm": True, "qkv_bias": False, "init_values": 0.5, "reg_tokens": 2}, True),
        ({"scale_attn_norm": True}, False),
        ({"global_pool": "avg"}, False),
    ],
)
@torch.inference_mode()
def test_the_output_is_unchanged(options, skips):
    torch.manual_seed(0)
    model = VisionTransformer(32, 8, embed_dim=24, depth=2, num_heads=2, **options).eval()
    for weight in model.parameters():
        weight.normal_(0, 0.3)
    whole = model(images := torch.randn(2, 3, 32, 32))
    skip_unread_tokens(model)
    assert isinstance(model.blocks[-1], ClassTokenBlock) == skips
    torch.testing.assert_close(model(images), whole, atol=1e-4, rtol=1e-4)
