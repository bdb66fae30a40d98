"""Writes a graph that torch.compile has captured down as a problem file.

The graph holds the user's own calls of PyTorch, so the problem's baselines time those.
"""

import functools
import operator
import re
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from sce.draws import draw_like
from sce.errors import SceError
from sce.sizes import Sizes, number_in

# These change no value once autocast's casts are written out. Their results go only to each other.
_WITHOUT_EFFECT = {
    *("_set_grad_enabled", "_log_api_usage_once", "_enter_autocast", "_exit_autocast"),
    *("_enter_inference_mode", "_exit_inference_mode", "_sdpa_kernel", "_backend_from_string"),
}
_WITHOUT_RESULT = (operator.setitem, torch._assert, torch._check)
_KINDS = ("input", "parameter", "buffer")


def is_number(node: fx.Node, value: Any) -> bool:
    """A float that changes from call to call comes as a tensor, of which only item() is taken."""
    if not isinstance(value, torch.Tensor) or node.meta.get("is_baked"):
        return True
    return value.is_cpu and bool(node.users) and all(user.target == "item" for user in node.users)


class ProblemFile:
    """Raises SceError for a graph that kernels cannot stand in for.

    Without `sizes`, it is for the shapes and numbers of these inputs alone. If it `trains`, it says
    which tensors require gradients.
    """

    def __init__(
        self,
        captured: fx.GraphModule,
        inputs: Sequence[Any],
        frozen: bool,
        sizes: Sizes | None = None,
        trains: bool = False,
    ) -> None:
        self.sizes, self.trains = sizes, trains
        self._graph = fx.Graph()
        self._graph.output(self._graph.graph_copy(captured.graph, {}))
        self._inputs, self._arguments = inputs, []
        kinds: dict[int, str] = {}
        for position, node in enumerate(self._graph.find_nodes(op="placeholder")):
            value = inputs[position]
            if is_number(node, value):
                self._arguments.append(self._number(node, position))
                continue
            # Another of the module's graphs may write a buffer, as it does a cache.
            is_buffer = "_buffers_" in node.name and (not frozen or _is_statistic(node))
            is_buffer = (
                is_buffer
                and not value.requires_grad
                and not (sizes and node.meta["example_value"]._has_symbolic_sizes_strides)
            )
            kinds[position] = _KINDS[1 if isinstance(value, torch.nn.Parameter) else 2 * is_buffer]
            self._arguments.append(f"{'self.' * (kinds[position] != 'input')}x{position}")
        self._kinds = kinds
        self._placeholders = self._graph.find_nodes(op="placeholder")
        # The positions of the kernels' inputs among the graph's, in the kernels' order.
        self.order = sorted(kinds, key=lambda position: _KINDS.index(kinds[position]))
        self.device = self._device()
        self.unused_draws = self._take_unused_draws()
        self._check_nodes()
        self.permutations = self._store_results_densely()
        self._code = self._graph.python_code("self")

    @property
    def tensors(self) -> list[torch.Tensor]:
        """The kernels' inputs in the call that it was made from."""
        return [self._inputs[position] for position in self.order]

    @property
    def identity(self) -> Any:
        """All that the kernels depend on. No tensor's value is part of it."""
        spell = self.sizes.spelled if self.sizes else str
        layouts = [[*map(spell, sum(self._layout(position), []))] for position in self.order]
        types = [str(tensor.dtype) for tensor in self.tensors]
        ranges = self.sizes and self.sizes.identity
        wanted = [tensor.requires_grad for tensor in self.tensors] * self.trains
        return [self._code.src, self._imports(), self._arguments, layouts, types, ranges, wanted]

    def _layout(self, position: int) -> list[list[Any]]:
        """An input's shape and strides."""
        if self.sizes is None:
            return [list(self._inputs[position].shape), list(self._inputs[position].stride())]
        example = self._placeholders[position].meta["example_value"]
        return [[*map(self.sizes.expression, each)] for each in (example.shape, example.stride())]

    def text(self) -> str:
        spell, names = (self.sizes.spelled, self.sizes.names) if self.sizes else (str, [])
        draws = {}
        for position in self.order:
            shape, strides = self._layout(position)
            learns = self.trains and self._inputs[position].requires_grad
            draws[position] = draw_like(self._inputs[position], shape, strides, spell)
            if self._kinds[position] == "parameter":
                draws[position] += f", requires_grad={learns}"
            elif learns:
                draws[position] += ".requires_grad_()"
        forms = {
            "parameter": "\n        self.x{} = torch.nn.Parameter({})",
            "buffer": "\n        self.register_buffer('x{}', {})",
        }
        users = [position for position in self.order if self._kinds[position] == "input"]
        template = Path(__file__).with_name("problem.py.in").read_text("utf-8")
        return template.format(
            imports="\n".join(self._imports()),
            sizes=f"\n{self.sizes.text()}\n"
            if self.sizes
            else "\n_sce_marks_gradients = True\n" * self.trains,
            graph=self._code.src.strip() + "\n",
            state="".join(
                forms[self._kinds[p]].format(p, draws[p]) for p in self.order[len(users) :]
            ),
            parameters="".join(f", {name}" for name in [*map("x{}".format, users), *names]),
            arguments="".join(f", {argument}" for argument in self._arguments),
            inputs="".join(f"\n        {each}," for each in [*map(draws.get, users), *names]),
        )

    def users_line(self, statement: str) -> str:
        """Where the user wrote what this line of the file does; empty if that is not known."""
        node = self._node_of(statement)
        return _place(node) if node else ""

    def users_layer(self, statement: str) -> str:
        """The path of the innermost module that does it, or else the user's line."""
        node = self._node_of(statement)
        modules = list(node.meta.get("nn_module_stack", {}).values()) if node else []
        path = re.sub(r"^\w+\['\w+'\]|\._modules", "", modules[-1][0]) if modules else ""
        name = re.sub(r"\['?(\w+)'?\]", r".\1", path).strip(".")
        return name or Path(self.users_line(statement).removesuffix(": ")).name

    def _node_of(self, statement: str) -> fx.Node | None:
        names = set(re.findall(r"(\w+) = ", statement.partition(";")[0]))
        return next((node for node in self._graph.nodes if node.name in names), None)

    def _number(self, node: fx.Node, position: int) -> str:
        value = self._inputs[position]
        if isinstance(value, torch.Tensor):
            for item in list(node.users):
                item.replace_all_uses_with(node)
                self._graph.erase_node(item)
        example, value = node.meta.get("example_value"), number_in(value)
        if self.sizes and isinstance(value, float):
            return self.sizes.name_of_float(position)
        if self.sizes and isinstance(example, torch.SymInt):
            return self.sizes.spelled(example)
        if not isinstance(value, bool | int | float):
            raise SceError(f"it takes a {type(value).__name__}, which is no tensor or number")
        return f"float('{value}')" if isinstance(value, float) else repr(value)

    def _device(self) -> torch.device:
        tensors = self.tensors
        if not tensors:
            raise SceError("it takes no tensor")
        if any(type(tensor) not in (torch.Tensor, torch.nn.Parameter) for tensor in tensors):
            raise SceError("it takes a subclass of torch.Tensor")
        results = [t for node in self._graph.output_node().all_input_nodes for t in _tensors(node)]
        if len({tensor.device for tensor in tensors + results}) > 1:
            raise SceError("its tensors are on several devices")
        return tensors[0].device

    def _take_unused_draws(self) -> list[Callable[[], Any]]:
        """LayerDrop draws a number in eval() mode too. Only the generator's state shows it."""
        nodes = self._graph.find_nodes(op="call_function", target=torch.rand)
        unused = [node for node in nodes if not (node.users or node.all_input_nodes)]
        draws: list[Callable[[], Any]] = []
        for node in unused:
            draws.append(functools.partial(torch.rand, *node.args, **node.kwargs))
            self._graph.erase_node(node)
        return draws

    def _check_nodes(self) -> None:
        switches = [n.args[0] for n in self._graph.nodes if n.target is torch._C._set_grad_enabled]
        if switches and switches[-1] != torch.is_grad_enabled():
            raise SceError("it switches gradients on or off for good")
        for node in reversed(self._graph.nodes):
            node.type = None
            if getattr(node.target, "__name__", "") in _WITHOUT_EFFECT:
                self._graph.erase_node(node)
            elif _draws_elsewhere(node, self.device):
                raise SceError(f"{_place(node)}it draws random numbers on another device")
            elif node.op not in ("placeholder", "output") and not _can_be_written(node):
                raise SceError(
                    f"{_place(node)}it uses {node.name}, which is no operator of PyTorch"
                )

    def _store_results_densely(self) -> dict[int, list[int]]:
        """Kernels write row-major, so the problem returns each result in the order of its strides.

        Gives the permutations that turn those back.
        """
        output = self._graph.output_node()
        results = list(output.args[0])
        ends = [*self._graph.find_nodes(op="placeholder"), *output.all_input_nodes]
        storages = [tensor.untyped_storage() for node in ends for tensor in _tensors(node)]
        permutations = {}
        with self._graph.inserting_before(output):
            for number, node in enumerate(results):
                value = node.meta.get("example_value") if isinstance(node, fx.Node) else None
                if not isinstance(value, torch.Tensor) or results.count(node) > 1:
                    continue
                if sum(storage is value.untyped_storage() for storage in storages) > 1:
                    continue
                strides = [getattr(getattr(s, "node", None), "hint", s) for s in value.stride()]
                order = sorted(range(value.dim()), key=lambda dim: -strides[dim])
                if 0 in strides:
                    continue
                if order != sorted(order):
                    node = self._graph.call_method("permute", (node, order))
                    permutations[number] = sorted(range(len(order)), key=order.__getitem__)
                results[number] = self._graph.call_method("contiguous", (node,))
        output.args = (tuple(results),)
        return permutations

    def _imports(self) -> list[str]:
        lines = ["import torch"]
        for name, value in self._code.globals.items():
            if name == "torch" or not re.search(rf"\b{name}\b", self._code.src):
                continue
            if isinstance(value, float):
                lines.append(f"{name} = float('{value}')")
            elif isinstance(value, types.ModuleType):
                lines.append(f"import {value.__name__} as {name}")
            else:
                lines.append(f"from {value.__module__} import {value.__name__} as {name}")
        return lines


def _draws_elsewhere(node: fx.Node, device: torch.device) -> bool:
    """In a problem it would take them from this device's generator."""
    is_draw = getattr(node.target, "__name__", "").startswith("rand")
    return is_draw and any(tensor.device != device for tensor in _tensors(node))


def _is_statistic(node: fx.Node) -> bool:
    return all(getattr(user.target, "__name__", "") == "batch_norm" for user in node.users)


def _tensors(node: fx.Node) -> list[torch.Tensor]:
    leaves = pytree.tree_leaves(node.meta.get("example_value"))
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _can_be_written(node: fx.Node) -> bool:
    """Whether another process has the function, and its result is all that it does."""
    if node.op == "call_method":
        return node.meta.get("example_value") is not None
    if node.op != "call_function" or isinstance(node.target, torch._ops.HigherOrderOperator):
        return False
    module = getattr(node.target, "__module__", None) or "torch"
    if module.startswith("torch._ops.") and module != "torch._ops.aten":
        return False
    is_known = module.partition(".")[0] in ("torch", "_operator", "builtins", "math", "einops")
    has_result = node.meta.get("example_value") is not None
    return is_known and (has_result or node.target in _WITHOUT_RESULT)


def _place(node: fx.Node) -> str:
    """The innermost line outside PyTorch and sce, ready to stand before a message."""
    libraries = (str(Path(torch.__file__).parent), str(Path(__file__).parent))
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(libraries)]
    return "".join(f"{file}:{line}: " for file, line in (own or frames)[-1:])
