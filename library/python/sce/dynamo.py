"""The backend behind torch.compile(module, backend="sce")."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from sce.graph import CapturedGraph
from sce.program import make_kernels


def backend(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], options: Any = None
) -> Callable[..., Any]:
    """Searches at the first call with each set of shapes. `options` may have `flags`."""
    flags = (options or {}).get("flags", ())
    return CapturedGraph(graph, lambda problem, precision: make_kernels(problem, precision, flags))
