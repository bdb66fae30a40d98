"""A step that PyTorch runs."""

import functools
import json
from collections.abc import Callable
from typing import Any

import torch

from sce_runtime.formulas import sce_formula

SceView = dict[str, Any]  # The number of a buffer, and a shape, strides and offset within it.


def _sce_constant(values: list[Any], dtype: torch.dtype, shape: list[int]) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype).view(shape)


def _sce_attention(query: Any, key: Any, value: Any, _: float, causal: bool, **named: Any) -> Any:
    """Graphs are traced with the CPU's operator. This one takes the device's best."""
    attend = torch.nn.functional.scaled_dot_product_attention
    shares_heads = key.shape[1] != query.shape[1]
    return attend(query, key, value, is_causal=causal, enable_gqa=shares_heads, **named), None


class SceFallback:
    """`call` is that of a Fallback in runtime/program.proto."""

    def __init__(self, call: dict[str, Any]) -> None:
        self._results: list[SceView | None] = call["results"]
        self._allocates: bool = call.get("allocates", False)
        named = dict(call["arguments"])
        if call["op"] == "sce.constant.default":
            self._operator: Any = _sce_constant
            self._positional, self._named = [], named | {"shape": call["results"][0]["shape"]}
            return
        self._operator = functools.reduce(getattr, call["op"].split("."), torch.ops)
        schema = self._operator._schema
        self._positional = [named.pop(a.name) for a in schema.arguments if not a.kwarg_only]
        self._named = named
        if schema.name.endswith("flash_attention_for_cpu") and not any(self._results[1:]):
            self._operator = _sce_attention

    def compute(
        self, tensor_of: Callable[[SceView], torch.Tensor], device: torch.device
    ) -> list[tuple[SceView, torch.Tensor]]:
        """The results that are needed, and where each belongs."""

        def decode(value: Any) -> Any:
            if type(value) is list:
                return [decode(item) for item in value]
            if type(value) is not dict:
                return value
            if "buffer" in value:
                return tensor_of(value)
            if "float" in value:
                return float(value["float"])
            return device if value["enum"] == "device" else getattr(torch, value["enum"])

        named = {name: decode(value) for name, value in self._named.items()}
        results = self._operator(*map(decode, self._positional), **named)
        leaves = (
            [results]
            if isinstance(results, torch.Tensor)
            else torch.utils._pytree.tree_leaves(results)
        )
        return [(view, leaf) for view, leaf in zip(self._results, leaves, strict=True) if view]

    def may_stay(self, view: SceView, result: torch.Tensor) -> bool:
        """Whether kernels can read the result where it is, so that it needs no copy."""
        pairs = zip(view["shape"], view["strides"], result.stride(), strict=True)
        return (
            self._allocates
            and result.dtype == getattr(torch, view["dtype"])
            and result.data_ptr() % 256 == 0
            and all(size == 1 or wanted == found for size, wanted, found in pairs)
        )


@functools.lru_cache(maxsize=4096)
def sce_fallback_at(call: str, symbols: tuple[int, ...]) -> SceFallback:
    def bound(fields: dict[str, Any]) -> Any:
        return sce_formula(fields["formula"])(symbols) if "formula" in fields else fields

    return SceFallback(json.loads(call, object_hook=bound))


def sce_view_in(flat: torch.Tensor, view: SceView, start: int = 0) -> torch.Tensor:
    """For a buffer that begins `start` elements after `flat` does."""
    offset = flat.storage_offset() + start + view["offset"]
    return flat.as_strided(view["shape"], view["strides"], offset)
