"""Describes how to draw tensors that resemble the user's, without writing their values down."""

import math
from collections.abc import Callable
from typing import Any

import sympy
import torch

Spelling = Callable[[Any], str]

_SAMPLE_ELEMENTS = 1 << 20


def draw_like(tensor: torch.Tensor, shape: list[Any], strides: list[Any], spell: Spelling) -> str:
    """An expression for problem.py.in. Its `shape` and `strides` may be in symbols."""
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    count = sympy.expand(last + 1 if tensor.numel() else 0)
    rows = sympy.expand(count / shape[-1]) if shape and strides[-1] == 1 and count != 0 else None
    has_rows = rows is not None and rows.is_integer
    size = f"[{spell(rows)}, {spell(shape[-1])}]" if has_rows else f"[1, {spell(count)}]"
    sample = tensor.detach()
    while sample.numel() > _SAMPLE_ELEMENTS:
        longest = max(range(sample.dim()), key=sample.size)
        sample = sample.narrow(longest, 0, sample.size(longest) // 2)
    sample = sample.flatten().cpu()
    if count == 0:
        values = "torch.zeros(0)"
    elif not tensor.is_floating_point() and sample.max() == 1 and sample.min() >= 0:
        ones = sample.float().mean().item()  # A mask, whose commoner value is what it keeps.
        kept, share = int(ones >= 0.5), max(round(min(ones, 1 - ones), 1), 0.1)
        values = f"_hiding({share}, {1 - kept}, torch.full({size}, {kept}))"
    elif tensor.is_floating_point():
        values = _floats(sample.double(), size, torch.finfo(tensor.dtype).min)
    else:
        values = _integers(sample.long(), size, spell(count))
    layout = ", ".join(f"[{', '.join(map(spell, each))}]" for each in (shape, strides))
    return f"_laid_out({values}, {layout}, {tensor.dtype})"


def _floats(sample: torch.Tensor, size: str, lowest: float) -> str:
    hidden = sample <= lowest / 2
    rest = sample[~hidden & sample.isfinite()]
    if not len(rest):
        rest = sample.new_zeros(1)
    least, most = rest.min().item(), rest.max().item()
    if hidden.any():
        share, value = round(hidden.float().mean().item(), 1), sample[hidden][0].item()
        visible = f"torch.randn({size}, dtype=torch.float64) * {_rounded(most - least)}"
        return f"_hiding({share or 0.1}, float('{value}'), {visible})"
    if len(rest) > 2 and least < most and torch.equal(rest, rest.round()):  # Labels, or a mask.
        return f"torch.randint({int(least)}, {int(most) + 1}, {size})"
    if least < 0:
        return f"torch.randn({size}) * {_rounded(rest.square().mean().sqrt().item())}"
    if least == most:  # Such as a fresh norm's ones and zeros, which would hide a mix-up.
        least, most = (most / 2, most) if most else (0, 0.1)
    return f"{_rounded(least)} + torch.rand({size}) * {_rounded(most - least)}"


def _integers(sample: torch.Tensor, size: str, count: str) -> str:
    """Within the range that was seen, so that an index stays one. It is cut to a power of two."""
    least, most = int(sample.min()), int(sample.max())
    if len(sample) > 1 and bool((sample.diff() == 1).all()):
        return f"torch.arange({count}) + {min(least, 0)}"
    bound = 1 << (max(most + 1, 1).bit_length() - 1)
    if least < 0 and len(sample[sample < 0].unique()) == 1:  # Such as a label to be ignored.
        return f"_hiding(0.1, {least}, torch.randint({bound}, {size}))"
    values = f"torch.randint({min(least, 0)}, {bound}, {size})"
    if len(sample) > 2 and least < most and bool((sample.diff() >= 0).all()):
        return f"{values}.flatten().sort().values"
    return values


def _rounded(value: float) -> float:
    """Down to one digit."""
    unit = 10.0 ** math.floor(math.log10(value)) if value else 1.0
    return float(f"{math.floor(value / unit) * unit:.0e}")
