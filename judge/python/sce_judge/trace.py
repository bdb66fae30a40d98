"""The problem as a graph of ATen operators, for the reference and for what the draws must know.

It is traced here, apart from the export that kernels are generated from, and with PyTorch's
decompositions instead of sce's.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx
from torch._decomp import get_decompositions
from torch.fx import traceback as annotations
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from sce_judge.noise import fix_draws
from sce_runtime.dropout import sce_name_of, sce_scores
from sce_torch.problem_fakes import faked
from sce_torch.problem_instance import Instance
from sce_torch.problem_origins import KeepingOrigins, NotingOrigins, results_of_calls
from sce_torch.training import operators as training_operators

aten = torch.ops.aten

_SCALE_BLOCK = 128
MATMULS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot"}
CONTRACTIONS = {*MATMULS, "_grouped_mm", "convolution", "convolution_backward"}
_DEEP_CONTRACTIONS = 12
# The reference works on so many elements at a time. A model is judged beside its user's process.
SLICE_ELEMENTS, _DEEP_SLICE_ELEMENTS = 1 << 25, 1 << 23
# As sums and pointwise steps, these can be evaluated in slices.
_DECOMPOSED = [
    aten.native_layer_norm,
    aten.native_group_norm,
    aten.linalg_vector_norm,
    aten.mse_loss,
    aten.smooth_l1_loss,
    aten.huber_loss,
    aten.nll_loss_forward,
]
_COPIES = {"_to_copy", "convert_element_type", "copy"}
_FACTORIES = {"full", "full_like", "new_full", "scalar_tensor", "fill", "arange", "linspace"}


def _as_internal(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks the nodes that it makes as steps inside one of PyTorch's operators."""

    def marked(*args: Any, **kwargs: Any) -> Any:
        with annotations.annotate({"internal": True}):
            return function(*args, **kwargs)

    return marked


class DecomposedAttention(TorchFunctionMode):
    """Runs attention as two matrix products and a softmax. `found` says whether there was any."""

    found = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.scaled_dot_product_attention:
            self.found = True
            func = _as_internal(_attention)
        return func(*args, **(kwargs or {}))


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    if enable_gqa:
        key, value = (t.repeat_interleave(query.shape[-3] // t.shape[-3], -3) for t in (key, value))
    scores = sce_scores(query, key, attn_mask, is_causal, scale)
    return (scores.softmax(-1) if attn_mask is None else aten._safe_softmax(scores, -1)) @ value


def _scaled_product(
    left: torch.Tensor,
    right: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None = None,
    scale_result: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Any:
    pairs = ((scale_a, (left.shape[0], 1)), (scale_b, (1, right.shape[1])))
    plain = all(s.dtype == torch.float32 and (s.numel() == 1 or s.shape == n) for s, n in pairs)
    if scale_result is not None or (out_dtype or left.dtype).itemsize == 1:
        return NotImplemented
    if plain:
        result = left.float() @ right.float() * scale_a * scale_b
    elif _scales_blocks(left, scale_a) and _scales_blocks(right.T, scale_b.T):
        result = _by_blocks(left, scale_a) @ _by_blocks(right.T, scale_b.T).T
    else:
        return NotImplemented
    return (result if bias is None else result + bias).to(out_dtype)


def _scales_blocks(matrix: torch.Tensor, scales: torch.Tensor) -> bool:
    rows, blocks = (-(-size // _SCALE_BLOCK) for size in matrix.shape)
    shapes = ((matrix.shape[0], blocks), (rows, blocks))
    return scales.dtype == torch.float32 and tuple(scales.shape) in shapes


def _by_blocks(matrix: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    if scales.shape[0] != matrix.shape[0]:
        scales = scales.repeat_interleave(_SCALE_BLOCK, 0)[: matrix.shape[0]]
    return matrix.float() * scales.repeat_interleave(_SCALE_BLOCK, 1)[:, : matrix.shape[1]]


def _stable_sort(x: torch.Tensor, dim: int = -1, descending: bool = False) -> Any:
    return x.sort(dim=dim, descending=descending, stable=True)


def _stable_topk(x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, *_: bool) -> Any:
    return tuple(t.narrow(dim, 0, k) if t.dim() else t for t in _stable_sort(x, dim, largest))


# PyTorch leaves the order of equal elements open in these, and its devices differ in it.
STABLE_FORMS = {aten.topk.default: _stable_topk, aten.sort.default: _stable_sort}


class Trace:
    """A graph with no side effects. Every node's `meta["val"]` is a fake tensor or several."""

    def __init__(self, instance: Instance, stable: bool = False) -> None:
        """With `stable`, equal elements keep their order in every sort and top-k."""
        instance.effects  # noqa: B018 - found now, since it cannot be while tracing.
        attention = DecomposedAttention()

        def call(*tensors: torch.Tensor) -> list[torch.Tensor]:
            file = instance.problem.source.origin
            with sdpa_kernel(SDPBackend.MATH), attention, NotingOrigins(file):
                return instance.call(tensors)

        rules = get_decompositions(_DECOMPOSED) | {aten._scaled_mm.default: _scaled_product}
        rules |= training_operators.SPELLED_OUT
        table = {op: _as_internal(steps) for op, steps in rules.items()}
        table |= STABLE_FORMS if stable else {}
        with faked(instance.tensors) as fakes, annotations.preserve_node_meta():
            module = make_fx(call, table)(*fakes)
            if any(_mutates(node) for node in module.graph.nodes):
                again = torch.func.functionalize(KeepingOrigins(module).run)
                module = make_fx(lambda *tensors: again(*tensors), table)(*fakes)
        module.graph.eliminate_dead_code()
        self.module, self.noise = module, fix_draws(module)
        self.has_attention = attention.found
        self.inputs = [node for node in module.graph.nodes if node.op == "placeholder"]
        self.outputs: list[fx.Node] = pytree.tree_leaves(module.graph.output_node().args)
        self.results = results_of_calls(module.graph)
        self.contractions = len([*self.calls(CONTRACTIONS.__contains__)])
        self.is_deep = self.contractions >= _DEEP_CONTRACTIONS
        self.slice_elements = _DEEP_SLICE_ELEMENTS if self.is_deep else SLICE_ELEMENTS

    def calls(self, wanted: Callable[[str], bool] = bool) -> Iterator[fx.Node]:
        nodes = self.module.graph.nodes
        return (node for node in nodes if node.op == "call_function" and wanted(name_of(node)))

    def inputs_of_padded_filters(self) -> set[int]:
        """Whether such a weight is multiplied by the padding differs among PyTorch's kernels."""
        padded = [
            node
            for node in self.calls("convolution".__eq__)
            if argument(node, "transposed") or any(argument(node, "padding"))
        ]
        reached = {node.args[1] for node in padded}
        for node in reversed(self.module.graph.nodes):
            if node in reached:
                reached.update(node.all_input_nodes)
        return {number for number, node in enumerate(self.inputs) if node in reached}

    def contraction_flops(self) -> float:
        flops = 0.0
        for node in self.calls("_grouped_mm".__eq__):
            flops += 2 * size_of(node) * shape_of(node.args[0])[-1]
        for node in self.calls(MATMULS.__contains__):
            flops += 2 * size_of(node) * shape_of(operands_of(node)[-2])[-1]
        for node in self.calls("convolution".__eq__):
            positions = size_of(node.args[0] if argument(node, "transposed") else node)
            flops += 2 * positions * math.prod(shape_of(node.args[1])[1:])
        for node in self.calls("convolution_backward".__eq__):
            flops += 4 * size_of(node.args[0]) * math.prod(shape_of(node.args[2])[1:])
        return flops


def name_of(node: fx.Node) -> str:
    """The operator's name without its overload."""
    return sce_name_of(node.target)


def value_of(node: fx.Node) -> torch.Tensor:
    """The fake result, or the first of several."""
    value = node.meta.get("val")
    if isinstance(value, list | tuple):
        value = next((each for each in value if each is not None), None)
    return value if isinstance(value, torch.Tensor) else torch.empty((), device="meta")


def shape_of(node: fx.Node) -> list[int]:
    return list(value_of(node).shape)


def size_of(node: fx.Node) -> int:
    return int(value_of(node).numel())


def operands_of(node: fx.Node) -> list[fx.Node]:
    """In the order that fx.node.map_arg visits them, repeats included."""
    operands: list[fx.Node] = []
    fx.node.map_arg((node.args, node.kwargs), operands.append)
    return operands


def argument(node: fx.Node, *names: str) -> Any:
    """The first parameter that has one of these names, given or default. None if there is none."""
    for position, parameter in enumerate(node.target._schema.arguments):
        if parameter.name in names:
            if position < len(node.args):
                return node.args[position]
            return node.kwargs.get(parameter.name, parameter.default_value)
    return None


def is_internal(node: fx.Node) -> bool:
    return "internal" in node.meta.get("custom", ())


def rounds_on_request(node: fx.Node) -> bool:
    """Whether the program itself puts values into a float type that may not hold them."""
    name, dtype = name_of(node), value_of(node).dtype
    if is_internal(node) or not dtype.is_floating_point or dtype == torch.float64:
        return False
    if name not in _COPIES:
        return name in _FACTORIES
    source = value_of(operands_of(node)[-1]).dtype
    return source != dtype and not (source.is_floating_point and source.itemsize < dtype.itemsize)


def is_undefined_for_nan(node: fx.Node) -> bool:
    """Whether it makes integers of floats, or asserts that its operand is a probability."""
    if name_of(node) not in _COPIES:
        return name_of(node) == "binary_cross_entropy"
    source, target = value_of(operands_of(node)[-1]).dtype, value_of(node).dtype
    return source.is_floating_point and not target.is_floating_point and target != torch.bool


def _mutates(node: fx.Node) -> bool:
    return hasattr(node.target, "_schema") and node.target._schema.is_mutable
