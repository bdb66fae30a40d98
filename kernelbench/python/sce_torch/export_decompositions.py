"""The operators that PyTorch rewrites into simpler ones while a graph is traced.

Every other operator reaches the table in strategy/ir/aten as it is.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

from sce_torch.training import derivatives

_NAMES = """
_euclidean_dist _prelu_kernel _upsample_nearest_exact1d _upsample_nearest_exact2d
_upsample_nearest_exact3d _weight_norm_interface addcdiv addcmul addr aminmax binary_cross_entropy
binary_cross_entropy_with_logits channel_shuffle count_nonzero deg2rad diag_embed eye glu
hardshrink heaviside im2col index_fill isneginf isposinf lerp linalg_cross linspace logaddexp2
logit nan_to_num nansum norm pixel_shuffle pixel_unshuffle rad2deg renorm rot90 sinc
soft_margin_loss softshrink special_entr special_xlog1py trace upsample_bicubic2d
upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
upsample_trilinear3d
"""


def _axes_agree(sizes: list[int], new_sizes: list[int], scales: list[float | None]) -> bool:
    return all(
        not scale or new not in (old, 2 * old) or new == old * scale
        for old, new, scale in zip(sizes, new_sizes, scales, strict=True)
    )


def _resampling(operator: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves a resampling to PyTorch where its kernels differ from each other.

    If an axis keeps or doubles its size, some of them ignore the scale factor that was given, and
    which ones do depends on the device, the layout and the size.
    """
    names = [parameter.name for parameter in operator._schema.arguments]

    def decompose(*positional: Any, **named: Any) -> Any:
        given = dict(zip(names, positional, strict=False)) | named
        sizes = list(positional[0].shape[2:])
        scales = given.get("scale_factors") or [
            given.get(name) for name in names if name.startswith("scales")
        ]
        new_sizes = given["output_size"] or [int(n * s) for n, s in zip(sizes, scales, strict=True)]
        if scales and not _axes_agree(sizes, new_sizes, scales):
            return NotImplemented
        return decomposition(*positional, **named)

    return decompose


def _of_floats(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """For a factory whose integer kernel rounds its arguments otherwise than its decomposition."""

    def decompose(*positional: Any, **named: Any) -> Any:
        if not (named.get("dtype") or torch.float32).is_floating_point:
            return NotImplemented
        return decomposition(*positional, **named)

    return decompose


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    known = [
        getattr(aten, name)
        for name in (_NAMES + derivatives.DECOMPOSED).split()
        if hasattr(aten, name)
    ]
    rules = dict(get_decompositions(known))
    for operator, rule in rules.items():
        if "upsample" in str(operator):
            rules[operator] = _resampling(operator, rule)
        elif operator.overloadpacket is aten.linspace:
            rules[operator] = _of_floats(rule)
    return rules | derivatives.RULES
