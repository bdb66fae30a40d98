"""Runs a step that has no kernel."""

import functools
from collections.abc import Callable
from typing import Any

import torch


def sce_run_fallback(call: dict[str, Any], buffer_of: Callable[[int], torch.Tensor]) -> None:
    """`call` is that of a Fallback step. `buffer_of(i)` is buffer i, flat and of its own type."""
    device = buffer_of(next(view for view in call["results"] if view)["buffer"]).device

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "float" in value:
            return float(value["float"])
        if "enum" in value:
            return device if value["enum"] == "device" else getattr(torch, value["enum"])
        flat = buffer_of(value["buffer"])
        offset = flat.storage_offset() + value["offset"]
        return flat.as_strided(value["shape"], value["strides"], offset)

    named = {name: decode(value) for name, value in call["arguments"]}
    if call["op"] == "sce.constant.default":
        results = torch.tensor(named["values"], dtype=named["dtype"])
        results = results.view(call["results"][0]["shape"])
    else:
        operator: Any = functools.reduce(getattr, call["op"].split("."), torch.ops)
        positional = [named.pop(a.name) for a in operator._schema.arguments if not a.kwarg_only]
        results = operator(*positional, **named)
    for view, result in zip(call["results"], torch.utils._pytree.tree_leaves(results), strict=True):
        if view is not None:
            decode(view).copy_(result)
