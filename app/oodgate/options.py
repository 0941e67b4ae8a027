"""Choices and defaults that the command line, the Python API and the service share."""

from typing import Literal, TypeAlias

Device: TypeAlias = Literal["auto", "cpu", "cuda"]
FloatType: TypeAlias = Literal["fp32", "bf16", "fp16"]
NumberType: TypeAlias = Literal[FloatType, "int8"]
Dtype: TypeAlias = Literal["auto", NumberType]
Crop: TypeAlias = Literal["center", "squash", "border"]
RowFormat: TypeAlias = Literal["jsonl", "csv"]

DEFAULT_BACKBONE = "vit_small_patch16_224.augreg_in21k_ft_in1k"
DEFAULT_TPR = 0.95
