"""Writes out the casts that autocast makes in a captured graph.

Which operators it casts depends on the device, and sce traces a problem on any device. So the graph
is run on fake tensors, and the calls that autocast passes on are written down.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.amp.autocast_mode import _enter_autocast
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from sce.errors import SceError
from sce.problem_file import is_number

_PUBLIC = {torch.ops.aten.scaled_dot_product_attention.default: F.scaled_dot_product_attention}


def uses_autocast(captured: fx.GraphModule) -> bool:
    entries = captured.graph.find_nodes(op="call_function", target=_enter_autocast)
    return torch._C._is_any_autocast_enabled() or any(n.args[2:3] != (False,) for n in entries)


def with_casts_written_out(captured: fx.GraphModule, inputs: Sequence[Any]) -> fx.GraphModule:
    """It takes the same arguments, and holds only for the shapes and numbers of these.

    Raises SceError.
    """
    writer, fakes = _Writer(), FakeTensorMode(allow_non_fake_inputs=True)
    given = []
    for node, value in zip(captured.graph.find_nodes(op="placeholder"), inputs, strict=True):
        copy = writer.graph.placeholder(node.name)
        if is_number(node, value):
            copy.meta["is_baked"] = True
            given.append(_Number(value.item()) if isinstance(value, torch.Tensor) else value)
        else:
            given.append(writer.note(copy, fakes.from_tensor(value.detach(), static_shapes=True)))

    class Stepping(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            writer.origin = node
            return super().run_node(node)

    # In inference mode composite operators, which are the same on every device, stay whole.
    try:
        with torch.inference_mode(), fakes, writer:
            results = Stepping(captured).run(*given)
    except (RuntimeError, KeyError) as error:
        raise SceError(f"its casts under autocast cannot be traced: {error}") from error
    writer.graph.output(tuple(writer.nodes_for(list(results))))
    return fx.GraphModule(torch.nn.Module(), writer.graph)


class _Number:
    def __init__(self, value: float) -> None:
        self.item = lambda: value


class _Writer(TorchDispatchMode):
    origin: fx.Node

    def __init__(self) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self._nodes: dict[int, fx.Node] = {}  # By the id of a tensor, which the node keeps alive.

    def note(self, node: fx.Node, value: Any) -> Any:
        node.meta["example_value"] = value
        if isinstance(value, torch.Tensor):
            self._nodes[id(value)] = node
        elif isinstance(value, list | tuple):
            for number, item in enumerate(value):
                self._call(operator.getitem, (node, number), {}, item)
        return value

    def nodes_for(self, values: Any) -> Any:
        return pytree.tree_map_only(torch.Tensor, lambda tensor: self._nodes[id(tensor)], values)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.ops.aten.lift_fresh.default:
            named = {"dtype": result.dtype, "device": result.device}
            with _disable_current_modes():
                self._call(torch.tensor, (args[0].tolist(),), named, result)
        elif any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(result)):
            given, named = self.nodes_for((args, kwargs or {}))
            self._call(_PUBLIC.get(func, func), given, named, result)
        return result

    def _call(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        if result is not None:
            node = self.graph.call_function(function, args, kwargs)
            node.meta.update(self.origin.meta)
            self.note(node, result)
