"""Choices and defaults that the command line, the Python API and the service share."""

import os
from typing import Literal, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]
Device: TypeAlias = Literal["auto", "cpu", "cuda"]
FloatType: TypeAlias = Literal["fp32", "bf16", "fp16"]
NumberType: TypeAlias = Literal[FloatType, "int8"]
Dtype: TypeAlias = Literal["auto", NumberType]
Crop: TypeAlias = Literal["center", "squash", "border"]
RowFormat: TypeAlias = Literal["jsonl", "csv"]

DEFAULT_BACKBONE = "vit_small_patch16_224.augreg_in21k_ft_in1k"
DEFAULT_TPR = 0.95

_on_command_line = False


def name_flags_in_messages() -> None:
    """Make `argument` spell flags from now on, in all threads. The command line calls this."""
    global _on_command_line
    _on_command_line = True


def argument(name: str, value: object = None) -> str:
    """Spell an argument for a message as its reader types it: `dtype='fp32'` or `--dtype fp32`."""
    if not _on_command_line:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
    return flag if value is None or isinstance(value, bool) else f"{flag} {value}"
