"""The backend behind torch.compile(module, backend="sce")."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sce.graph import CapturedGraph
from sce.program import FROZEN, flags_for, make_kernels


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Any = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Searches at the first call. Its options are `flags` and `frozen`."""
    given = options or {}
    flags = flags_for(given.get("flags", ()), given.get("frozen", False), mode)
    return CapturedGraph(graph, functools.partial(make_kernels, flags=flags), FROZEN in flags)
