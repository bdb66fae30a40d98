"""PyTorch functions that do not trace to what they do, spelled out.

The fast paths of its transformer layers would each be one opaque step, `one_hot` would lose the
check of its indices, and only a GPU has a `histc` of integers.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sce_torch.problem_random import DRAWS_ALIKE
from sce_torch.problem_recurrence import RECURRENT

_MASKS_KEYS = 1  # The mask type with a row for each sequence of the batch.


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    projections = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (F.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in projections)
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _MASKS_KEYS else mask
        scores = scores.masked_fill(hidden.bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = F.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (use_gelu, norm_first, eps), rest = rest[:4], rest[4:7], rest[7:]
    norms, layers, (mask, mask_type) = rest[:4], rest[4:8], (*rest[8:], None, None)[:2]

    def attend(y: Tensor) -> Tensor:
        arguments: list[Any] = [*projections, mask, False, False, mask_type]
        return _attention(y, y, y, width, heads, *arguments)[0]

    def feed_forward(y: Tensor) -> Tensor:
        return F.linear((F.gelu if use_gelu else F.relu)(F.linear(y, *layers[:2])), *layers[2:])

    for block, norm in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norm_first:
            x = x + block(F.layer_norm(x, [width], *norm, eps=eps))
        else:
            x = F.layer_norm(x + block(x), [width], *norm, eps=eps)
    return x


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    if num_classes < 0:
        return F.one_hot(tensor)
    return tensor.new_zeros(*tensor.shape, num_classes).scatter(-1, tensor[..., None], 1)


def _histogram(tensor: Tensor, *rest: Any, **named: Any) -> Tensor:
    if tensor.is_floating_point():
        return torch.histc(tensor, *rest, **named)
    # Float32 holds every count and every value that matters, or else float64 does.
    arguments = [abs(each) for each in (*rest, *named.values())]
    is_small = any(arguments[1:]) and max(tensor.numel(), *arguments) < 1 << 24
    wide = tensor.float() if is_small else tensor.double()
    return torch.histc(wide, *rest, **named).to(tensor.dtype)


SPELLED_OUT: dict[Any, Callable[..., Any]] = {
    **RECURRENT,
    **DRAWS_ALIKE,
    F.one_hot: _one_hot,
    torch.histc: _histogram,
    Tensor.histc: _histogram,
    torch._native_multi_head_attention: _attention,
    torch._transformer_encoder_layer_fwd: _encoder_layer,
}
