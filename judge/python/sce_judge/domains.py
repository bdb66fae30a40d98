"""The values that an input may take, inferred from a stock draw and from the graph."""

import enum
import math
from dataclasses import dataclass

import torch
from torch import fx

from sce_judge import slicing
from sce_judge.trace import Trace, name_of, operands_of

_SAMPLE_SIZE = 1 << 14
# Draws go up to 2**53 times as high, and must stay finite. torch.empty() can hold any value.
_LARGEST_RMS = 2.0**64


class Kind(enum.Enum):
    FREE = enum.auto()
    POSITIVE = enum.auto()
    UNIT = enum.auto()  # Between 0 and 1.
    PROBABILITY = enum.auto()  # Positive, and adding up to 1 along a dimension.
    FACTOR = enum.auto()  # Of a long product, whose overflow would depend on its order.
    DISCRETE = enum.auto()  # Labels and masks. Only the problem's own code draws them.


@dataclass(frozen=True)
class Domain:
    kind: Kind
    rms: float = 1.0  # Of the stock values.
    dim: int = 0  # Along which probabilities add up.


_NEEDS = {
    **dict.fromkeys(("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "xlogy"), Kind.POSITIVE),
    **dict.fromkeys(
        ("binary_cross_entropy", "logit", "acos", "asin", "atanh", "erfinv"), Kind.UNIT
    ),
    **dict.fromkeys(("prod", "cumprod"), Kind.FACTOR),
}
# A need of these operators' result is a need of their operands.
_PASSES_ON = slicing.RESHAPES | {
    *("clone", "_to_copy", "convert_element_type", "alias", "detach", "expand", "permute", "t"),
    *("transpose", "slice", "select", "flip", "cat", "add", "mul", "div", "sum", "mean", "cumsum"),
}


def infer(trace: Trace, stock: list[torch.Tensor], kinds: list[str]) -> list[Domain]:
    """`kinds` are those of the slots. Parameters start at round values without being discrete."""
    needs = _needs_of(trace)
    return [
        Domain(Kind.DISCRETE)
        if kind == "saved"
        else _domain(tensor, needs.get(node, set()), kind == "parameter")
        for node, tensor, kind in zip(trace.inputs, stock, kinds, strict=True)
    ]


def _needs_of(trace: Trace) -> dict[fx.Node, set[Kind]]:
    needs: dict[fx.Node, set[Kind]] = {}
    for node in reversed(list(trace.calls())):
        name, operands = name_of(node), operands_of(node)
        wanted = needs.get(node, set())
        if name in ("sub", "rsub") and wanted & {Kind.POSITIVE, Kind.UNIT}:
            wanted = {Kind.UNIT} if len(operands) == 1 else set()  # As in log(1 - p).
        elif name not in _PASSES_ON or (name == "mul" and node.args[0] is node.args[1]):
            wanted = set()
        if name in _NEEDS:
            wanted = {_NEEDS[name]}
        elif name == "pow" and not (
            isinstance(node.args[1], int | float) and node.args[1] % 1 == 0
        ):
            wanted = {Kind.POSITIVE} if isinstance(node.args[0], fx.Node) else set()
        for operand in operands:
            needs.setdefault(operand, set()).update(wanted)
    return needs


def _domain(stock: torch.Tensor, needs: set[Kind], learned: bool) -> Domain:
    if not stock.is_floating_point() or stock.numel() == 0:
        return Domain(Kind.DISCRETE)
    sample = _sample(stock)
    low, high = sample.min().item(), sample.max().item()
    whole_numbers = bool((sample == sample.round()).all())
    is_mask = not math.isfinite(high - low) or low <= torch.finfo(stock.dtype).min / 2
    if is_mask or (whole_numbers and low < high and not learned):
        return Domain(Kind.DISCRETE)
    rms = min(sample.square().mean().sqrt().item(), _LARGEST_RMS) or 1.0
    if low >= 0 and low < high and not learned:
        for dim in reversed(range(stock.dim())):
            if _adds_up_to_one(stock, dim):
                return Domain(Kind.PROBABILITY, rms, dim)
    if Kind.UNIT in needs and low >= 0 and high <= 1:
        return Domain(Kind.UNIT, rms)
    if Kind.POSITIVE in needs and low >= 0:
        return Domain(Kind.POSITIVE, rms)
    return Domain(Kind.FACTOR if Kind.FACTOR in needs else Kind.FREE, rms)


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.numel() > _SAMPLE_SIZE:
        where = [torch.randint(n, (_SAMPLE_SIZE,), device=tensor.device) for n in tensor.shape]
        tensor = tensor[tuple(where)]
    return tensor.flatten().cpu().double()


def _adds_up_to_one(tensor: torch.Tensor, dim: int) -> bool:
    lines = tensor.movedim(dim, -1)
    ends = torch.stack([lines[(end,) * (tensor.dim() - 1)] for end in (0, -1)])
    tolerance = max(1e-5, 2 * torch.finfo(tensor.dtype).eps)
    if tensor.dtype.itemsize == 1:
        return False
    return tensor.shape[dim] > 1 and bool(((ends.double().sum(1) - 1).abs() < tolerance).all())
