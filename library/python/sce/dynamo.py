"""The backend behind torch.compile(module, backend="sce")."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sce.graph import CapturedGraph
from sce.program import FROZEN, make_kernels


def backend(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], options: Any = None
) -> Callable[..., Any]:
    """Searches at the first call with each set of shapes. Its options: `flags` and `frozen`."""
    given = options or {}
    flags = [*given.get("flags", ()), *[FROZEN] * bool(given.get("frozen"))]
    return CapturedGraph(graph, functools.partial(make_kernels, flags=flags), FROZEN in flags)
