"""Operator arguments as JSON."""

import math
from collections.abc import Callable
from typing import Any

import torch

from sce_torch.export_formulas import SYMBOLIC, Formulas

_ENUMS = (torch.dtype, torch.layout, torch.memory_format)


def torch_name(value: object) -> str:
    return str(value).removeprefix("torch.")


def encode(value: Any, tensor_index: Callable[[Any], int], formulas: Formulas) -> Any:
    """`tensor_index` numbers the graph nodes that stand for tensors. Raises TypeError."""
    if isinstance(value, torch.fx.Node):
        if not isinstance(value.meta.get("val"), SYMBOLIC):
            return {"tensor": tensor_index(value)}
        value = value.meta["val"]
    if isinstance(value, float):
        value = formulas.tagged.get(value, value)
    if isinstance(value, SYMBOLIC):
        return formulas.argument(value)
    if isinstance(value, list | tuple):
        return [encode(item, tensor_index, formulas) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, _ENUMS):
        return {"enum": torch_name(value)}
    if isinstance(value, torch.device):
        return {"enum": "device"}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"an argument of type {type(value).__name__} cannot be exported")
