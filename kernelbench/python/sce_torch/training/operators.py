"""sce's own operators for training, which strategy/ir/aten lowers as wholes.

PyTorch's attention with saved totals is another operator on each device. These are the same
everywhere, and round where its fused kernels do.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sce_runtime.dropout import sce_for_each_head, sce_keeps, sce_scores
from sce_torch.problem_fakes import widened

_LIBRARY = torch.library.Library("sce", "FRAGMENT")
_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal, float scale"
_LIBRARY.define("keeps(Tensor seeds, int[] size, int stream, float p) -> Tensor")
_LIBRARY.define(f"attention({_OPERANDS}) -> (Tensor, Tensor)")
_LIBRARY.define(
    f"attention_backward({_OPERANDS}, Tensor incoming, Tensor result, Tensor log_total)"
    " -> (Tensor, Tensor, Tensor)"
)


def _scores(query: Tensor, key: Tensor, *masking: Any) -> Tensor:
    return sce_scores(widened(query), sce_for_each_head(widened(key), query), *masking)


def _weights(scores: Tensor, log_total: Tensor) -> Tensor:
    """A row that the mask hides whole has the weights zero."""
    total = log_total[..., None]
    return (scores - total.masked_fill(total == -math.inf, math.inf)).exp()


def attention(query: Tensor, key: Tensor, value: Tensor, *masking: Any) -> tuple[Tensor, Tensor]:
    """The result, and the logarithm of the sum of each row's exponentials."""
    scores = _scores(query, key, *masking)
    top = scores.amax(-1, keepdim=True)
    top = top.masked_fill(top == -math.inf, 0)
    powers = (scores - top).exp()
    total = powers.sum(-1, keepdim=True)
    weights = powers / total.masked_fill(total == 0, 1)
    result = weights.to(value.dtype) @ sce_for_each_head(value, query)
    return result, (top + total.log())[..., 0]


def attention_backward(query: Tensor, key: Tensor, value: Tensor, *rest: Any) -> Any:
    *masking, incoming, result, log_total = rest
    weights = _weights(_scores(query, key, *masking), log_total)
    expected = (widened(incoming) * widened(result)).sum(-1, keepdim=True)
    slopes = weights * (widened(incoming) @ widened(sce_for_each_head(value, query)).mT - expected)
    slopes, scale = slopes.to(query.dtype), masking[-1]

    def of_shared(each: Tensor) -> Tensor:
        return (
            each.unflatten(1, (key.shape[1], -1)).sum(2) if key.shape[1] < each.shape[1] else each
        )

    return (
        slopes @ sce_for_each_head(key, query) * scale,
        of_shared(slopes.mT @ query * scale),
        of_shared(weights.to(value.dtype).mT @ incoming),
    )


def _by_batch(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that the scores of only one sequence exist at a time."""

    def part(value: Any, number: int) -> Any:
        is_batched = isinstance(value, Tensor) and value.dim() >= 3 and len(value) > 1
        return value[number : number + 1] if is_batched else value

    parts = [function(*(part(each, n) for each in arguments)) for n in range(len(arguments[0]))]
    return tuple(map(torch.cat, zip(*parts, strict=True)))


def _like(tensor: Tensor, depth: int) -> Tensor:
    """Heads that lie side by side stay so, as with PyTorch's fused kernels."""
    batch, heads, rows, _ = tensor.shape
    if tensor.stride(1) < tensor.stride(2):
        return tensor.new_empty(batch, rows, heads, depth).transpose(1, 2)
    return tensor.new_empty(batch, heads, rows, depth)


def _attention_shapes(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> Any:
    return _like(query, value.shape[3]), widened(query).new_empty(query.shape[:3])


_LIBRARY.impl("keeps", sce_keeps, "CompositeExplicitAutograd")
for _function in (attention, attention_backward):
    _LIBRARY.impl(
        _function.__name__, functools.partial(_by_batch, _function), "CompositeExplicitAutograd"
    )
torch.library.register_fake(
    "sce::keeps", lambda seeds, size, *_: seeds.new_empty(size, dtype=torch.bool), lib=_LIBRARY
)
torch.library.register_fake("sce::attention", _attention_shapes, lib=_LIBRARY)
torch.library.register_fake(
    "sce::attention_backward",
    lambda *given: tuple(_like(t, t.shape[3]) for t in given[:3]),
    lib=_LIBRARY,
)

KEEPS, ATTENTION = torch.ops.sce.keeps.default, torch.ops.sce.attention.default
ATTENTION_BACKWARD = torch.ops.sce.attention_backward.default
# What a reference computes in their place.
SPELLED_OUT = {ATTENTION: attention, ATTENTION_BACKWARD: attention_backward}
