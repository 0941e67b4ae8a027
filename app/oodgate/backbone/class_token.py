"""Skipping work that cannot reach the output of a ViT that reads only its class token."""

from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block, VisionTransformer
from torch.nn.functional import linear, scaled_dot_product_attention


class ClassTokenBlock(torch.nn.Module):
    """A last block in which the other tokens give only keys and values, a sixth of its work."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block: Any = block

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        block, attention = self.block, self.block.attn
        normed, width = block.norm1(tokens), attention.qkv.out_features // 3
        query = attention.q_norm(self._heads(normed[:, :1], slice(width)))
        keys, values = self._heads(normed, slice(width, None)).chunk(2, 1)
        mixed = scaled_dot_product_attention(query, attention.k_norm(keys), values)
        token = tokens[:, :1] + block.ls1(attention.proj(mixed.transpose(1, 2).flatten(2)))
        result: torch.Tensor = token + block.ls2(block.mlp(block.norm2(token)))
        return result

    def _heads(self, tokens: torch.Tensor, rows: slice) -> torch.Tensor:
        """Apply some rows of the joint projection, giving (n, heads, tokens, width)."""
        attention = self.block.attn
        weight, bias = attention.qkv.weight, attention.qkv.bias
        projected = linear(tokens, weight[rows], None if bias is None else bias[rows])
        heads: torch.Tensor = projected.unflatten(2, (-1, attention.head_dim)).transpose(1, 2)
        return heads


def skip_unread_tokens(model: Any) -> None:
    """Swap in the cheaper last block. A subclass may read other tokens, so it is left alone."""
    if type(model) is not VisionTransformer or model.global_pool != "token":
        return
    block = model.blocks[-1]
    if type(block) is Block and type(block.attn) is Attention:
        extras = (getattr(block.attn, name, None) for name in ("gate", "norm"))
        if all(isinstance(extra, torch.nn.Identity | None) for extra in extras):
            model.blocks[-1] = ClassTokenBlock(block)
