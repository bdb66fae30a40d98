"""Which slices of its operands a slice of an operator's result depends on.

An operator or a dimension that is not listed here is never sliced, which costs memory, not truth.
"""

import math

import torch
from torch import fx

from sce_judge.trace import argument, name_of, operands_of, shape_of

# For each operand, the dimension to slice alike, or None where all of it is needed.
Sources = list[int | None]

RESHAPES = {"view", "_unsafe_view", "reshape", "squeeze", "unsqueeze"}
REDUCTIONS = {
    *("sum", "mean", "prod", "amax", "amin", "max", "min", "argmax", "argmin", "any", "all"),
    *("var", "std", "var_mean", "logsumexp", "norm", "linalg_vector_norm"),
}
_POINTWISE = {
    *("_to_copy", "clone", "alias", "detach", "convert_element_type", "copy", "expand", "where"),
    *("zeros_like", "ones_like", "full_like", "masked_fill", "_prelu_kernel", "hardswish"),
    *("log_sigmoid_forward", "leaky_relu", "mish", "celu", "threshold"),
}
# These mix elements along the dimensions that their arguments name, and along no other.
ALONG = {
    *("_softmax", "_safe_softmax", "_log_softmax", "cumsum", "cumprod", "cummax", "cummin"),
    *("logcumsumexp", "flip", "slice", "cat", "gather", "sort", "topk"),
}
# These mix elements along so many of the last dimensions.
_TRAILING = {"triu": 2, "tril": 2} | {
    f"{kind}{rank}d{suffix}": rank
    for kind, suffix in (
        ("avg_pool", ""),
        ("_adaptive_avg_pool", ""),
        ("max_pool", "_with_indices"),
    )
    for rank in (2, 3)
}


def is_pointwise(node: fx.Node) -> bool:
    if name_of(node) in _POINTWISE:
        return True
    return torch.Tag.pointwise in getattr(node.target, "tags", ())


def reduced_dims(node: fx.Node) -> list[int]:
    rank = len(shape_of(node.args[0]))
    named = argument(node, "dim", "dims")
    if named is None or named == []:
        return list(range(rank))
    return [dim % max(rank, 1) for dim in ([named] if isinstance(named, int) else named)]


def sources_of(node: fx.Node, dim: int) -> Sources | None:
    """None if the result cannot be sliced along `dim`.

    The dimension of a reshape's operand may have another extent: it starts where `dim` starts.
    """
    name, shape = name_of(node), shape_of(node)
    shapes = [shape_of(operand) for operand in operands_of(node)]
    if not shapes:
        return None
    if name in RESHAPES:
        before = math.prod(shape[:dim])
        starts = [d for d in range(len(shapes[0])) if math.prod(shapes[0][:d]) == before]
        same_type = not isinstance(node.args[-1], torch.dtype)
        return [starts[-1]] if starts and same_type else None
    sources = _same_extent_sources(node, dim, shape, shapes)
    if sources is None or len(sources) != len(shapes):
        return None
    fits = all(
        d is None or s[d : d + 1] == [shape[dim]] for d, s in zip(sources, shapes, strict=True)
    )
    return sources if fits else None


def _same_extent_sources(
    node: fx.Node, dim: int, shape: list[int], shapes: list[list[int]]
) -> Sources | None:
    name, rank = name_of(node), len(shape)

    def broadcast(operand: list[int]) -> int | None:
        aligned = dim - rank + len(operand)
        return aligned if aligned >= 0 and operand[aligned] == shape[dim] else None

    if is_pointwise(node):
        return [broadcast(operand) for operand in shapes]
    if name == "getitem":
        return [dim]
    if name == "permute":
        return [node.args[1][dim] % rank]
    if name in ("t", "transpose"):
        a, b = (d % rank for d in (node.args[1:] or (0, 1)))
        return [{a: b, b: a}.get(dim, dim)]
    if name in REDUCTIONS or name == "select":
        gone = reduced_dims(node)
        if rank == len(shapes[0]):
            return None if dim in gone else [dim]
        return [[d for d in range(len(shapes[0])) if d not in gone][dim]]
    if name in ALONG:
        named = argument(node, "dim", "dims")
        mixed = [d % rank for d in ([named] if isinstance(named, int) else named)]
        return None if dim in mixed else [dim] * len(shapes)
    if name in _TRAILING:
        return [dim] if dim < rank - _TRAILING[name] else None
    if name == "constant_pad_nd":
        return [dim] if dim < rank - len(node.args[1]) // 2 else None
    if name == "convolution":
        return [0, *[None] * (len(shapes) - 1)] if dim == 0 else None
    if name in ("mm", "bmm", "addmm", "baddbmm", "mv"):
        left = dim if name == "mv" or dim < rank - 1 else None
        right = None if name == "mv" or dim == rank - 2 else dim
        return [*map(broadcast, shapes[:-2]), left, right]
    return None
