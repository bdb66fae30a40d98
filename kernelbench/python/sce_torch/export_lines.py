"""Notes on each traced operator the line of the problem that it comes from."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

from torch import fx
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from sce_torch.problem_modes import Override


class NotingLines(Override):
    """For use within make_fx. It sets `meta["line"]` to the innermost line in the file `origin`."""

    def __init__(self, origin: str) -> None:
        super().__init__()
        self._origin, self._graph = origin, get_proxy_mode().tracer.graph

    def call(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        frames = traceback.walk_stack(sys._getframe())
        line = next((n for frame, n in frames if frame.f_code.co_filename == self._origin), 0)
        _note(self._graph, line)
        return result


class KeepingLines(fx.Interpreter):
    """For tracing a traced graph again."""

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        _note(get_proxy_mode().tracer.graph, node.meta.get("line", 0))
        return result


def _note(graph: fx.Graph, line: int) -> None:
    for node in reversed(graph.nodes):
        if "line" in node.meta:
            break
        node.meta["line"] = line
