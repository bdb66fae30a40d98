"""Describes how get_inputs() draws each tensor, as nested ATen calls."""

import hashlib
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from sce_torch.export_values import torch_name

_MAX_CHARACTERS = 2000


class DistributionRecorder(TorchDispatchMode):
    """Remembers how each tensor that is made while it is active came about."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._texts = WeakIdKeyDictionary()  # type: ignore[no-untyped-call]

    def describe(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return str(self._texts.get(value, "data"))
        if isinstance(value, list | tuple):
            return f"[{','.join(map(self.describe, value))}]"
        return torch_name(value)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        parts = [self.describe(value) for value in args]
        parts += [
            f"{name}={self.describe(value)}"
            for name, value in kwargs.items()
            if name not in ("device", "pin_memory", "layout", "generator")
        ]
        name, inside = func.overloadpacket.__name__, ",".join(parts)
        if len(inside) > _MAX_CHARACTERS:
            inside = hashlib.sha256(inside.encode()).hexdigest()
        results = func(*args, **kwargs)
        for result in pytree.tree_leaves(results):
            if isinstance(result, torch.Tensor):
                self._texts[result] = f"{name}({inside})"
        return results
