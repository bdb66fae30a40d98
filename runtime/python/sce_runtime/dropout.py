"""Dropout and stochastic depth from two seeds, so that a backward pass can make their masks again.

The seeds come from PyTorch's generator. A mask is not the one that eager PyTorch would draw.
"""

import math
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch

# These only check their arguments and call others, which a mode sees only if it opens them.
_SCE_OPENED = {
    getattr(torch.nn.functional, name)
    for name in (
        *("multi_head_attention_forward", "dropout", "cross_entropy", "layer_norm"),
        *("group_norm", "rms_norm", "batch_norm", "instance_norm"),
    )
}
_SCE_DISPATCHES = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")


def sce_name_of(function: Any) -> str:
    """A function's name, or an operator's without its overload."""
    return str(getattr(getattr(function, "overloadpacket", function), "__name__", ""))


def sce_seeds(device: torch.device) -> torch.Tensor:
    return torch.randint(-(2**31), 2**31 - 1, (2,), dtype=torch.int32, device=device)


def sce_keeps(seeds: torch.Tensor, size: Sequence[int], stream: int, p: float) -> torch.Tensor:
    """The mask of a call's dropout number `stream`."""
    return _sce_random_bits(seeds, size, stream) >= int(p * 2**24)


def _sce_random_bits(seeds: torch.Tensor, size: Sequence[int], stream: int) -> torch.Tensor:
    """24 for each element. strategy/device/math.cuh has the same steps."""
    word, (low, high) = 2**32 - 1, seeds.long()
    position = torch.arange(math.prod(size), device=seeds.device) + (stream << 40)
    x = ((position & word) * 0x9E3779B1 + low) & word
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & word
    x = ((((x ^ (x >> 15)) + high + (position >> 32)) & word) * 0x735A2D97) & word
    x = ((x ^ (x >> 15)) * 0x2C1B3C6D) & word
    return (x >> 8).view(list(size))


class SceSeededDropout(torch.overrides.TorchFunctionMode):
    """Within it, dropout takes its masks from `seeds`. It is for one thread at a time.

    A method `form_NAME` stands in for PyTorch's function or operator NAME, unless it returns None.
    """

    keeps: Any = staticmethod(sce_keeps)

    def __init__(self, seeds: torch.Tensor) -> None:
        super().__init__()
        self.seeds, self.streams = seeds, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _SCE_OPENED:
            closed: dict[str, Any] = dict.fromkeys(_SCE_DISPATCHES, lambda *_: False)
            with self, mock.patch.multiple(torch.nn.functional, **closed):
                return func(*args, **kwargs)
        form = getattr(self, f"form_{sce_name_of(func)}", None)
        result = form(*args, **kwargs) if form else None
        return func(*args, **kwargs) if result is None else result

    def _next_stream(self) -> int:
        self.streams += 1
        return self.streams - 1

    def form_dropout(self, input: torch.Tensor, p: float, train: bool) -> torch.Tensor:
        if not (train and p):
            return input
        kept = self.keeps(self.seeds, list(input.shape), self._next_stream(), p)
        return input * kept * (1 / (1 - p) if p < 1 else 0)

    def form_dropout_(self, input: torch.Tensor, p: float, train: bool) -> torch.Tensor:
        return input.copy_(self.form_dropout(input, p, train))

    def form_bernoulli_(self, input: torch.Tensor, p: Any = 0.5, generator: Any = None) -> Any:
        if generator is not None or isinstance(p, torch.Tensor):
            return None
        return input.copy_(self.keeps(self.seeds, list(input.shape), self._next_stream(), 1 - p))

    def form_rand(self, *size: Any, dtype: Any = None, device: Any = None, **others: Any) -> Any:
        """With only as many bits as the type holds, so that none is rounded up to 1."""
        if others:
            return None
        dtype = dtype or torch.get_default_dtype()
        step = max(torch.finfo(dtype).eps / 2, 2**-24)
        shape = size[0] if isinstance(size[0], Sequence) else size
        bits = _sce_random_bits(self.seeds, shape, self._next_stream())
        return (bits >> round(24 + math.log2(step))).to(dtype) * step

    def form_scaled_dot_product_attention(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        attn_mask: torch.Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> torch.Tensor | None:
        if not dropout_p:
            return None
        scores = sce_scores(query, sce_for_each_head(key, query), attn_mask, is_causal, scale)
        weights = self.form_dropout(torch.ops.aten._safe_softmax(scores, -1), dropout_p, True)
        return weights @ sce_for_each_head(value, query)


def sce_for_each_head(shared: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    """Keys or values, of which several query heads may share one."""
    if shared.dim() < 3 or not 1 < shared.shape[-3] < query.shape[-3]:
        return shared
    return shared.repeat_interleave(query.shape[-3] // shared.shape[-3], -3)


def sce_scores(
    query: torch.Tensor,
    key: torch.Tensor,
    mask: torch.Tensor | None,
    is_causal: bool,
    scale: float | None,
) -> torch.Tensor:
    scores = query @ key.transpose(-2, -1) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        allowed = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
        scores = scores.masked_fill(~allowed, -math.inf)
    if mask is None:
        return scores
    return scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask
