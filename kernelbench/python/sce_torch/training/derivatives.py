"""The gradients of convolutions and pools in operators that sce lowers, for the exporter alone."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten

Ints = Sequence[int]

# PyTorch's own decompositions serve for these.
DECOMPOSED = """
_log_softmax_backward_data _prelu_kernel_backward _softmax_backward_data
binary_cross_entropy_backward diagonal_backward elu_backward gelu_backward
glu_backward hardsigmoid_backward hardswish_backward hardtanh_backward huber_loss_backward
leaky_relu_backward log_sigmoid_backward logit_backward mish_backward mse_loss_backward
nll_loss_backward nll_loss2d_backward select_backward sigmoid_backward silu_backward slice_backward
smooth_l1_loss_backward softplus_backward tanh_backward threshold_backward
"""


def _each_axis(values: Ints, rank: int) -> list[int]:
    return list(values) * (rank // len(values))


def _padded(x: Tensor, amounts: Ints) -> Tensor:
    return F.pad(x, [n for n in reversed(amounts) for _ in (0, 1)]) if any(amounts) else x


def _of_filters(
    outputs: Tensor, x: Tensor, taps: Ints, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Tensor:
    """The sum over images and positions of `outputs` times each tap's input."""
    rank, windows = len(taps), _padded(x, padding)
    for axis in range(rank):
        windows = windows.unfold(2 + axis, dilation[axis] * (taps[axis] - 1) + 1, stride[axis])
        windows = windows[..., :: dilation[axis]].narrow(2 + axis, 0, outputs.shape[2 + axis])
    positions, within = [0, *range(3, 3 + rank)], [*range(3 + rank, 3 + 2 * rank)]
    right, count = windows.unflatten(1, (groups, -1)), outputs.numel() // outputs.shape[1]
    if x.stride(1) != 1:
        left = outputs.transpose(0, 1).reshape(groups, -1, count)
        right = right.permute(1, *positions, 2, *within).reshape(groups, count, -1)
        return (left @ right).view(outputs.shape[1], -1, *taps)
    left = outputs.movedim(1, -1).reshape(count, groups, -1).permute(1, 2, 0)
    right = right.permute(1, *positions, *within, 2).reshape(groups, count, -1)
    return (left @ right).view(outputs.shape[1], *taps, -1).movedim(-1, 1)


def _of_input(
    incoming: Tensor,
    x: Tensor,
    weight: Tensor,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Tensor:
    reach = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:], strict=True)]
    margins = [r - p for r, p in zip(reach, padding, strict=True)]
    if set(stride) == {1} and min(margins) >= 0:  # A plain convolution has the faster kernels.
        turned = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        turned = turned.flip([*range(2, x.dim())])
        return torch.convolution(
            incoming, turned, None, stride, margins, dilation, False, [0] * len(stride), groups
        )
    if not any(reach) and not any(padding):  # Most positions are zero, and need no product.
        result = _of_input(incoming, x, weight, [1] * len(stride), padding, dilation, groups)
        for axis, step in enumerate(stride, 2):
            is_read = torch.arange(step, device=x.device).view(-1, *[1] * (x.dim() - 1 - axis)) == 0
            result = torch.where(is_read, result.unsqueeze(axis + 1), 0).flatten(axis, axis + 1)
        return result[(..., *map(slice, x.shape[2:]))]
    axes = zip(x.shape[2:], incoming.shape[2:], stride, padding, reach, strict=True)
    unreached = [n - ((m - 1) * s - 2 * p + r + 1) for n, m, s, p, r in axes]
    return torch.convolution(
        incoming, weight, None, stride, padding, dilation, True, unreached, groups
    )


def _convolution_backward(incoming: Tensor, x: Tensor, weight: Tensor, _: Any, *rest: Any) -> Any:
    stride, padding, dilation = (_each_axis(each, x.dim() - 2) for each in rest[:3])
    transposed, _, groups, wanted = rest[3:]
    geometry = (stride, padding, dilation, groups)
    if transposed:
        unpadded = [0] * len(stride)
        of_input = torch.convolution(incoming, weight, None, *geometry[:3], False, unpadded, groups)
        of_input = of_input[(..., *map(slice, x.shape[2:]))]
        of_filters = _of_filters(x, incoming, weight.shape[2:], *geometry)
    else:
        of_input = _of_input(incoming, x, weight, *geometry)
        of_filters = _of_filters(incoming, x, weight.shape[2:], *geometry)
    gradients = (of_input, of_filters, incoming.sum([0, *range(2, x.dim())]))
    return tuple(
        each if is_wanted else None for each, is_wanted in zip(gradients, wanted, strict=True)
    )


def _embedding_backward(
    incoming: Tensor, indices: Tensor, count: int, padding: int, by_frequency: bool
) -> Any:
    if by_frequency:
        return NotImplemented
    indices, rows = indices.reshape(-1), incoming.reshape(-1, incoming.shape[-1])
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    if padding >= 0:
        rows = torch.where(indices[:, None] == padding, 0, rows)
    return rows.new_zeros(count, rows.shape[1]).index_add(0, indices, rows).to(incoming.dtype)


def _windows_over(
    x: Tensor, outputs: Ints, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> Iterator[tuple[Any, Tensor]]:
    """For each window that may hold a position of `x`: its index, and whether it does."""
    rank = len(outputs)
    axes = []
    for axis, (size, count, taps, step, pad, gap) in enumerate(
        zip(x.shape[-rank:], outputs, kernel, stride, padding, dilation, strict=True)
    ):
        position = (torch.arange(size, device=x.device) + pad).view(-1, *[1] * (rank - 1 - axis))
        span, choices = gap * (taps - 1) + 1, []
        for back in range(-(-span // step)):
            window = position // step - back
            holds = (window >= 0) & (window < count) & (position - window * step < span)
            choices.append((window.clamp(0, count - 1), holds))
        axes.append(choices)
    for choice in itertools.product(*axes):
        yield (
            (..., *(window for window, _ in choice)),
            functools.reduce(torch.logical_and, (holds for _, holds in choice)),
        )


def _max_pool_backward(
    rank: int, incoming: Tensor, x: Tensor, kernel: Ints, stride: Ints, *rest: Any
) -> Tensor:
    padding, dilation, _, indices = rest
    geometry = (_each_axis(each, rank) for each in (kernel, stride or kernel, padding, dilation))
    own = torch.arange(math.prod(x.shape[-rank:]), device=x.device).view(x.shape[-rank:])
    windows = _windows_over(x, incoming.shape[-rank:], *geometry)
    return sum(torch.where(holds & (indices[at] == own), incoming[at], 0) for at, holds in windows)


def _average_pool_backward(
    rank: int, incoming: Tensor, x: Tensor, kernel: Ints, stride: Ints, *rest: Any
) -> Tensor:
    padding, _, counts_padding, divisor = rest
    kernel, stride, padding = (
        _each_axis(each, rank) for each in (kernel, stride or kernel, padding)
    )
    counts: Any = 1
    for axis, (size, taps, step, pad) in enumerate(
        zip(x.shape[-rank:], kernel, stride, padding, strict=True)
    ):
        start = torch.arange(incoming.shape[axis - rank], device=x.device) * step - pad
        margin = pad if counts_padding else 0
        covered = (start + taps).clamp(max=size + margin) - start.clamp(min=-margin)
        counts = counts * covered.view(-1, *[1] * (rank - 1 - axis))
    shares = incoming / (divisor or counts)
    windows = _windows_over(x, incoming.shape[-rank:], kernel, stride, padding, [1] * rank)
    return sum(torch.where(holds, shares[at], 0) for at, holds in windows)


def _adaptive_pool_backward(rank: int, incoming: Tensor, x: Tensor) -> Any:
    pairs = list(zip(x.shape[-rank:], incoming.shape[-rank:], strict=True))
    if any(size % count for size, count in pairs):
        return NotImplemented
    kernel = [size // count for size, count in pairs]
    return _average_pool_backward(rank, incoming, x, kernel, kernel, [0], False, True, None)


def _with_rank(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    return lambda *arguments: function(rank, *arguments)


RULES: dict[Any, Any] = {
    aten.embedding_dense_backward.default: _embedding_backward,
    aten.convolution_backward.default: _convolution_backward,
} | {
    getattr(aten, name.format(rank)).default: _with_rank(function, rank)
    for rank in (2, 3)
    for name, function in (
        ("max_pool{}d_with_indices_backward", _max_pool_backward),
        ("avg_pool{}d_backward", _average_pool_backward),
        ("_adaptive_avg_pool{}d_backward", _adaptive_pool_backward),
    )
}
