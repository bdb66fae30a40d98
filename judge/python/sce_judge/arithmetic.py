"""The ways in which one operator of a traced graph is computed."""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from sce_judge.convolution import convolve
from sce_judge.precision import CLASSES, Tf32
from sce_judge.trace import (
    CONTRACTIONS,
    MATMULS,
    is_internal,
    name_of,
    operands_of,
    rounds_on_request,
    value_of,
)

_COLUMN_ELEMENTS = 1 << 26
_SUMS = {"sum", "mean", "cumsum", "avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d"}
_SQUARING = {"var", "var_mean", "std", "std_mean"}
_SAFE_RANGE = 2.0**56  # 65,536 squares of this still add up in float32.
# The relative noise of Perturbed: a fortieth of what the strict class allows one float32 operator,
# and for the other types one and a half times their rounding.
_FLOAT32_NOISE = 2.0**-22
_TF32_NOISE = 3e-4
_NOISE = {torch.float32: _FLOAT32_NOISE, torch.float16: 3e-4, torch.bfloat16: 2.4e-3}


class OwnTypes:
    """In the graph's own types, with the operands that `tf32` names rounded."""

    def __init__(self, tf32: Tf32, default_dtype: torch.dtype) -> None:
        self._tf32, self._default_dtype = tf32, default_dtype

    def take(self, tensor: torch.Tensor) -> torch.Tensor:
        """An input or a constant."""
        return tensor

    def apply(self, node: fx.Node, values: list[Any], device: torch.device) -> Any:
        for position in _tf32_operands(node, self._tf32):
            values[position] = _round_to_tf32(values[position])
        with self._tf32.applied(), _default_type(self._default_dtype):
            return _call(node, node.target, values, device, lambda dtype: dtype)


class Exact:
    """In float64. A cast that the program asks for still rounds and overflows."""

    def __init__(self, default_dtype: torch.dtype, column_elements: int = _COLUMN_ELEMENTS) -> None:
        self._own_types = OwnTypes(CLASSES["strict"], default_dtype)
        self._column_elements = column_elements
        self.narrowed: set[str] = set()  # The operators that had no float64 form.

    def take(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.double() if tensor.is_floating_point() else tensor

    def apply(self, node: fx.Node, values: list[Any], device: torch.device) -> Any:
        result = None
        if node.target is not torch.ops.aten.view.dtype:
            result = self._in_float64(node, values, device)
        if result is None:
            narrow = [
                value.to(value_of(operand).dtype) if isinstance(value, torch.Tensor) else value
                for operand, value in zip(operands_of(node), values, strict=True)
            ]
            result = self._own_types.apply(node, narrow, device)
        result = pytree.tree_map_only(torch.Tensor, self.take, result)
        if not rounds_on_request(node):
            return result
        rounded = result.to(value_of(node).dtype).double()
        # Storing an output rounds anyway, and that error is what a 16-bit limit is made from.
        is_stored = all(user.op == "output" for user in node.users)
        return result.where(rounded.isfinite(), rounded) if is_stored else rounded

    def _in_float64(self, node: fx.Node, values: list[Any], device: torch.device) -> Any:
        """None if the operator has no such form."""
        function = node.target
        if name_of(node) == "convolution":
            function = functools.partial(convolve, self._column_elements)
        elif name_of(node) == "_grouped_mm":
            function = grouped_product
        try:
            with _default_type(torch.float64):
                return _call(node, function, values, device, _widened)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            if "can't allocate memory" in str(error):  # The CPU's allocator has no type for it.
                raise MemoryError(str(error)) from error
            self.narrowed.add(str(node.target))
            return None


def grouped_product(
    left: torch.Tensor, right: torch.Tensor, offs: torch.Tensor | None = None, *_: Any, **__: Any
) -> torch.Tensor:
    """_grouped_mm in any type. `offs` cuts the rows, the columns or, of two matrices, the depth."""
    if offs is None:
        return left @ right
    groups = [*itertools.starmap(slice, itertools.pairwise([0, *offs.tolist()]))]
    if left.dim() == right.dim():
        return torch.stack([left[:, group] @ right[group] for group in groups])
    if left.dim() == 3:
        return grouped_product(right.T, left.mT, offs).T
    result = left.new_zeros(len(left), right.shape[2])
    for matrix, group in zip(right, groups, strict=True):
        result[group] = left[group] @ matrix
    return result


class Perturbed(Exact):
    """As some honest kernel might: every inexact result is off by a little, at random.

    How far that moves the outputs shows how well the inputs determine them. A near tie before a
    top-k, or a saturated softmax, turns the last bit of one value into a large error.
    """

    def __init__(self, tf32: Tf32, default_dtype: torch.dtype, generator: torch.Generator) -> None:
        super().__init__(default_dtype)
        self._tf32, self._generator = tf32, generator

    def apply(self, node: fx.Node, values: list[Any], device: torch.device) -> Any:
        if name_of(node) in CONTRACTIONS | _SUMS:  # Each term is rounded.
            loose = [p % len(values) for p in _tf32_operands(node, self._tf32)]
            values = [
                self._jitter(value, _TF32_NOISE if position in loose else _FLOAT32_NOISE)
                for position, value in enumerate(values)
            ]
        results, tree = pytree.tree_flatten(super().apply(node, values, device))
        traced = pytree.tree_leaves(node.meta.get("val"))
        pairs = zip(results, traced, strict=True)
        return pytree.tree_unflatten([self._round(node, *pair) for pair in pairs], tree)

    def _round(self, node: fx.Node, result: Any, traced: Any) -> Any:
        if not isinstance(result, torch.Tensor) or traced.dtype not in _NOISE:
            return result
        stays_wide = is_internal(node) and all(map(is_internal, node.users))
        dtype = torch.float32 if stays_wide else traced.dtype
        is_exact = (result.to(dtype) == result) & (str(node.target) not in self.narrowed)
        return result.where(is_exact, self._jitter(result, _NOISE[dtype]).to(dtype).double())

    def _jitter(self, tensor: torch.Tensor, share: float) -> torch.Tensor:
        if not tensor.is_floating_point():
            return tensor
        noise = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        return noise.normal_(1, share, generator=self._generator).mul_(tensor)


class RangeWatch(Exact):
    """Notes whether a product or a variance meets values whose squares leave float32's range.

    What comes out then depends on the order of the steps, in PyTorch too.
    """

    exceeded = False

    def apply(self, node: fx.Node, values: list[Any], device: torch.device) -> Any:
        if name_of(node) in CONTRACTIONS | _SQUARING:
            peaks = [float(v.abs().nan_to_num(0).max()) for v in values if v.numel()]
            self.exceeded |= any(peak > _SAFE_RANGE or 0 < peak < 1 / _SAFE_RANGE for peak in peaks)
        return super().apply(node, values, device)


Arithmetic = OwnTypes | Exact


def _call(
    node: fx.Node,
    function: Callable[..., Any],
    values: list[Any],
    device: torch.device,
    retype: Callable[[torch.dtype], torch.dtype],
) -> Any:
    remaining = iter(values)

    def convert(value: Any) -> Any:
        if isinstance(value, fx.Node):
            return next(remaining)
        if isinstance(value, torch.dtype):
            return retype(value)
        return device if isinstance(value, torch.device) else value

    args, kwargs = fx.node.map_aggregate((node.args, node.kwargs), convert)
    return function(*args, **kwargs)


def _widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else dtype


@contextmanager
def _default_type(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _tf32_operands(node: fx.Node, tf32: Tf32) -> tuple[int, ...]:
    if name_of(node) == "convolution_backward" and tf32.convolution:
        return (0, 1, 2) if value_of(node.args[0]).dtype == torch.float32 else ()
    if value_of(node).dtype != torch.float32:
        return ()
    if name_of(node) in MATMULS and tf32.matmul:
        return (-2, -1)
    return (0, 1) if name_of(node) == "convolution" and tf32.convolution else ()


def _round_to_tf32(operand: torch.Tensor) -> torch.Tensor:
    """Done by hand, since a CPU has no TF32 and a GPU's libraries use it only for some shapes."""
    if operand.dtype != torch.float32:
        return operand
    bits = operand.view(torch.int32)
    rounded = ((bits + 0xFFF + ((bits >> 13) & 1)) & ~0x1FFF).view(torch.float32)
    return torch.where(operand.isnan(), operand, rounded)
