"""Skipping work that cannot reach the output of a ViT that reads only its class token."""

from typing import Any

import torch
from timm.models.vision_transformer import Block, VisionTransformer


class ClassTokenBlock(torch.nn.Module):
    """A last block whose MLP, two thirds of its work, runs on the class token alone."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        block = self.block
        token = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        result: torch.Tensor = token + block.ls2(block.mlp(block.norm2(token)))
        return result


def skip_unread_tokens(model: Any) -> None:
    """Exact types only, since a subclass may read other tokens."""
    is_token_vit = type(model) is VisionTransformer and model.global_pool == "token"
    if is_token_vit and type(model.blocks[-1]) is Block:
        model.blocks[-1] = ClassTokenBlock(model.blocks[-1])
