"""The random numbers of a problem's forward(), fixed so that results can be compared.

PyTorch still draws in the module and between the kernels. Its numbers are then overwritten, the
n-th draw's with the same values everywhere.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode

from sce_torch.problem_random import is_draw

_ALIKE = (torch.ops.aten.rand_like.default, torch.ops.aten.randn_like.default)


def fix_draws(module: fx.GraphModule) -> list[torch.Tensor]:
    """Turns the draws of a trace into constants, and gives those in order."""
    values = []
    for number, node in enumerate([node for node in module.graph.nodes if is_draw(node.target)]):
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(number)
            values.append(node.target(*node.args, **node.kwargs))
        module.register_buffer(f"drawn{number}", values[-1])
        node.op, node.target, node.args, node.kwargs = "get_attr", f"drawn{number}", (), {}
    return values


def replaying(values: Sequence[torch.Tensor]) -> AbstractContextManager[Any]:
    return _Replay(values) if values else nullcontext()


class _Replay(TorchDispatchMode):
    def __init__(self, values: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._values = iter(values)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        return result.copy_(next(self._values)) if is_draw(func) or func in _ALIKE else result
