"""Traces a problem into the graph that strategy/ir/graph.h reads. No tensor is allocated."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from sce_torch.export_decompositions import decompositions
from sce_torch.export_distribution import DistributionRecorder
from sce_torch.export_formulas import SYMBOLIC, Formulas
from sce_torch.export_overwrites import mark_overwrites, overwrite
from sce_torch.export_symbols import Symbols
from sce_torch.export_values import encode, torch_name
from sce_torch.problem import Instance, Problem, ProblemError
from sce_torch.problem_effects import MAX_OPERATIONS, TOO_LONG, tensors_in
from sce_torch.problem_fakes import faked
from sce_torch.problem_origins import KeepingOrigins, NotingOrigins, origin_of, results_of_calls
from sce_torch.problem_random import is_draw
from sce_torch.problem_text import Refusal

GRAPH_FORMAT = 1
MAX_CONSTANT_ELEMENTS = 1 << 16
_RESHAPES = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)
_DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]


def export_graph(
    problem: Problem, training: bool | None = None, symbolic: bool = True
) -> dict[str, Any]:
    """In the mode that the model comes in, unless `training` is given. Raises ProblemError.

    Unless `symbolic`, sizes that vary are constants.
    """
    model = problem.build_model("meta")
    if training is not None:
        model.train(training)
    with DistributionRecorder() as recorder:
        try:
            arguments = problem.make_inputs("meta")
        except ProblemError:  # Its code may need values.
            arguments = problem.make_inputs("cpu")
    instance = Instance(problem, model, arguments)
    drawn, updates = tensors_in(arguments), instance.effects.updates
    symbols = Symbols(instance, symbolic)
    with problem.blame("forward()"):
        traced = _trace(symbols)
    with problem.blame("export"):
        writer = _Writer(traced, symbols.formulas)
        ranges = symbols.described()
    if not updates:
        raise ProblemError(f"{problem.source.origin}: forward() returns no tensor")

    inputs = [
        {"name": slot.name, "kind": slot.kind, "tensor": tensor}
        for slot, tensor in zip(instance.slots, writer.inputs, strict=True)
    ]
    for fields, tensor in zip(inputs, drawn, strict=False):
        fields["distribution"] = recorder.describe(tensor)
    return {
        "format": GRAPH_FORMAT,
        "tensors": writer.tensors,
        "inputs": inputs,
        "operations": writer.operations,
        "outputs": [
            {"tensor": t, "updates": u} for t, u in zip(writer.outputs, updates, strict=True)
        ],
        "calls": list(writer.calls.items()),
        "dropout_disabled": instance.dropout_disabled,
    } | ranges


def _trace(symbols: Symbols) -> torch.fx.GraphModule:
    instance = symbols.instance

    def functionalize(function: Callable[..., Any]) -> Callable[..., Any]:
        if symbols.names:  # The other is quicker, but turns some symbols into numbers.
            return dispatch_functionalize(function, FunctionalTensorMode())
        return torch.func.functionalize(function)

    def pure(*arguments: Any) -> list[torch.Tensor]:
        with NotingOrigins(instance.problem.source.origin), symbols.running():
            return instance.call(arguments[: len(instance.tensors)])

    with faked(instance.tensors, symbols.shapes) as tensors:
        fakes = [*tensors, *symbols.numbers]
        tracer = make_fx(functionalize(pure), decompositions())
        traced: torch.fx.GraphModule = tracer(*fakes)
        # PyTorch's own composite operators, such as the recurrent layers, expand only below
        # functionalization, and leave in-place operators for a second round.
        schemas = [getattr(node.target, "_schema", None) for node in traced.graph.nodes]
        if any(schema is not None and schema.is_mutable for schema in schemas):
            again = functionalize(KeepingOrigins(traced).run)
            traced = make_fx(lambda *tensors: again(*tensors), decompositions())(*fakes)
        traced.graph.eliminate_dead_code()
        mark_overwrites(traced.graph, instance.effects.updates, instance.effects.written)
    return traced


class _Writer:
    def __init__(self, traced: torch.fx.GraphModule, formulas: Formulas) -> None:
        self._formulas = formulas
        self.tensors: list[dict[str, Any]] = []
        self.operations: list[dict[str, Any]] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        self._results: dict[torch.fx.Node, list[int]] = {}
        if len(traced.graph.nodes) > MAX_OPERATIONS:
            raise Refusal(TOO_LONG)
        for node in traced.graph.nodes:
            self._line = origin_of(node).line
            if isinstance(node.meta.get("val"), SYMBOLIC):
                continue
            if is_draw(node.target) and not node.users:
                raise Refusal("it draws random numbers that nothing uses; remove that", self._line)
            if node.op == "placeholder":
                self._results[node] = [self._add_tensor(node.meta["val"])]
                self.inputs += self._results[node]
            elif node.op == "output":
                self.outputs = [self._index(result) for result in node.args[0]]
            elif node.op == "get_attr":
                self._add_constant(node, getattr(traced, node.target))
            elif node.target is overwrite:
                self._emit(node, "sce.overwrite.default", dict(node.kwargs), node.meta["val"])
            elif node.target is operator.getitem:
                self._results[node] = [self._results[node.args[0]][node.args[1]]]
            else:
                self._add_operation(node)
        self.calls: dict[int, str] = {}
        for call, node in results_of_calls(traced.graph).items():
            self.calls.setdefault(self._index(node), call)
            while node.target in _RESHAPES and origin_of(node.args[0]).call == call:
                node = node.args[0]
                self.calls.setdefault(self._index(node), call)

    def _index(self, node: torch.fx.Node) -> int:
        return self._results[node][0]

    def _add_tensor(self, value: Any) -> int:
        if not isinstance(value, torch.Tensor):
            return -1
        if torch_name(value.dtype) not in _DTYPES or value.layout != torch.strided:
            kind = torch_name(value.dtype if value.layout == torch.strided else value.layout)
            cause = f"it has a {kind} tensor; use dense ones of {', '.join(_DTYPES)}"
            raise Refusal(cause, self._line)
        self.tensors.append(
            {
                "dtype": torch_name(value.dtype),
                "shape": [self._formulas.size(size) for size in value.shape],
                "strides": [self._formulas.stride(stride) for stride in value.stride()],
                "offset": self._formulas.size(value.storage_offset()),
            }
        )
        return len(self.tensors) - 1

    def _emit(self, node: torch.fx.Node, op: str, named: dict[str, Any], results: Any) -> None:
        arguments = [
            [name, encode(value, self._index, self._formulas)] for name, value in named.items()
        ]
        self._results[node] = [self._add_tensor(leaf) for leaf in pytree.tree_leaves(results)]
        self.operations.append({"op": op, "arguments": arguments, "results": self._results[node]})
        if self._line:
            self.operations[-1]["line"] = self._line

    def _add_constant(self, node: torch.fx.Node, value: torch.Tensor) -> None:
        if value.numel() > MAX_CONSTANT_ELEMENTS or value.is_meta:
            raise ValueError(
                f"forward() uses a tensor of shape {list(value.shape)} that is neither an argument "
                "nor part of the model; add it with register_buffer()"
            )
        named = {"values": value.flatten().tolist(), "dtype": value.dtype}
        self._emit(node, "sce.constant.default", named, value)

    def _add_operation(self, node: torch.fx.Node) -> None:
        if not isinstance(node.target, torch._ops.OpOverload):
            raise TypeError(f"{node.target} is not an ATen operator")
        named = {}
        for position, parameter in enumerate(node.target._schema.arguments):
            if position < len(node.args):
                named[parameter.name] = node.args[position]
            elif parameter.name in node.kwargs:
                named[parameter.name] = node.kwargs[parameter.name]
            elif parameter.name == "memory_format":
                named[parameter.name] = None  # The schema gives this default as a number.
            else:
                named[parameter.name] = parameter.default_value
        if getattr(node.meta["val"], "dtype", None) == torch.float8_e4m3fn:
            # From PyTorch 2.12 on, a cast saturates.
            named["overflow_is_nan"] = bool(torch.tensor(500.0).to(torch.float8_e4m3fn).isnan())
        self._emit(node, str(node.target), named, node.meta["val"])
