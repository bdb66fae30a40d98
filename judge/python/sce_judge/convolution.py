"""Convolution as matrix products: cuDNN's float64 kernels are far too slow for a reference."""

import itertools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F

Ints = Sequence[int]


def convolve(
    column_elements: int,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> torch.Tensor:
    """aten.convolution, with unfolded operands of about `column_elements` at a time."""
    rank = x.dim() - 2
    stride, padding, dilation, output_padding = (
        list(values) * (rank // len(values))
        for values in (stride, padding, dilation, output_padding)
    )
    if not transposed and groups == x.shape[1] > 1:  # PyTorch's own depthwise kernel is fast.
        return torch.convolution(
            x, weight, bias, stride, padding, dilation, False, output_padding, groups
        )
    reach = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:], strict=True)]
    crop = [(-p, extra - p) for p, extra in zip(padding, output_padding, strict=True)]
    if not transposed:
        padded = _pad(x, [(p, p) for p in padding])
        result = _gather(padded, weight, stride, dilation, groups, column_elements)
    elif all(s == 1 for s in stride) and min(x.shape[2:]) > 2 * max(padding):
        flipped = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
        flipped = flipped.flip(list(range(2, x.dim())))
        padded = _pad(x, [(r + lo, r + hi) for r, (lo, hi) in zip(reach, crop, strict=True)])
        result = _gather(padded, flipped, stride, dilation, groups, column_elements)
    else:
        result = _pad(_scatter(x, weight, stride, dilation, groups, column_elements), crop)
    return result if bias is None else result + bias.reshape(-1, *[1] * rank)


def _pad(x: torch.Tensor, amounts: list[tuple[int, int]]) -> torch.Tensor:
    flat = [amount for pair in reversed(amounts) for amount in pair]
    return F.pad(x, flat) if any(flat) else x


def _gather(
    x: torch.Tensor, weight: torch.Tensor, stride: Ints, dilation: Ints, groups: int, elements: int
) -> torch.Tensor:
    batch, channels, *extents = x.shape
    kernel, steps = weight.shape[2:], x.stride()[2:]
    axes = zip(extents, kernel, stride, dilation, strict=True)
    out = [(extent - d * (k - 1) - 1) // s + 1 for extent, k, s, d in axes]
    windows = x.as_strided(
        [batch, channels, *kernel, *out],
        [
            *x.stride()[:2],
            *(step * d for step, d in zip(steps, dilation, strict=True)),
            *(step * s for step, s in zip(steps, stride, strict=True)),
        ],
    )
    matrices = weight.reshape(groups, weight.shape[0] // groups, -1)
    rows = max(1, out[0] * elements // windows.numel())
    bands = [
        (matrices @ band.reshape(batch, groups, matrices.shape[2], -1)).reshape(
            batch, len(weight), -1
        )
        for band in windows.split(rows, 2 + len(kernel))
    ]
    return (bands[0] if len(bands) == 1 else torch.cat(bands, 2)).reshape(batch, -1, *out)


def _scatter(
    x: torch.Tensor, weight: torch.Tensor, stride: Ints, dilation: Ints, groups: int, elements: int
) -> torch.Tensor:
    """The transposed convolution before its padding is cropped."""
    batch, channels, *extents = x.shape
    kernel, out_channels = weight.shape[2:], weight.shape[1] * groups
    axes = zip(extents, kernel, stride, dilation, strict=True)
    result = x.new_zeros(
        batch, out_channels, *((n - 1) * s + d * (k - 1) + 1 for n, k, s, d in axes)
    )
    matrices = weight.reshape(groups, channels // groups, -1).transpose(1, 2)
    taps = list(itertools.product(*map(range, kernel)))
    rows = max(1, elements // (batch * out_channels * len(taps) * math.prod(extents[1:])))
    for number, band in enumerate(x.split(rows, 2)):
        products = matrices @ band.reshape(batch, groups, channels // groups, -1)
        products = products.reshape(batch, out_channels, len(taps), *band.shape[2:])
        below = result[:, :, number * rows * stride[0] :]
        for index, tap in enumerate(taps):
            spans = zip(tap, dilation, band.shape[2:], stride, strict=True)
            where = (slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in spans)
            below[(..., *where)].add_(products[:, :, index])
    return result
