"""Notes on each traced operator which call of the problem's it comes from.

The exporter and the judge trace apart, and into different operators. But they run the same Python,
so the name of a call means the same value to both.
"""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from sce_torch.problem_modes import Override


@dataclass(frozen=True)
class Origin:
    line: int = 0  # The innermost in the problem's file.
    call: str = ""  # Such as "linear#7". Empty unless it returned one float tensor.
    form: str = ""  # That tensor's shape and type.


class NotingOrigins(Override):
    """For use within make_fx. `file` is the problem's."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self._file, self._graph, self._calls = file, get_proxy_mode().tracer.graph, 0

    def call(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        frames = traceback.walk_stack(sys._getframe())
        line = next((n for frame, n in frames if frame.f_code.co_filename == self._file), 0)
        origin = Origin(line)
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            self._calls += 1
            name = f"{getattr(func, '__name__', 'call')}#{self._calls}"
            origin = Origin(line, name, _form(result))
        _note(self._graph, origin)
        return result


class KeepingOrigins(fx.Interpreter):
    """For tracing a traced graph again."""

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        _note(get_proxy_mode().tracer.graph, origin_of(node))
        return result


def origin_of(node: fx.Node) -> Origin:
    return node.meta.get("origin", Origin())


def results_of_calls(graph: fx.Graph) -> dict[str, fx.Node]:
    """For a graph with no dead code. A call's result is the last of its nodes that has its form."""
    results = {}
    for node in graph.nodes:
        origin, value = origin_of(node), node.meta.get("val")
        is_computed = node.op == "call_function" and isinstance(value, torch.Tensor)
        if is_computed and origin.form == _form(value):
            results[origin.call] = node
    return results


def _form(tensor: torch.Tensor) -> str:
    """As text, since comparing sizes that are symbols would make the outcome a condition."""
    return f"{tensor.shape} {tensor.dtype}"


def _note(graph: fx.Graph, origin: Origin) -> None:
    for node in reversed(graph.nodes):
        if "origin" in node.meta:
            break
        node.meta["origin"] = origin
