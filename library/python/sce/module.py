"""sce.optimize: a module that runs sce's kernels where it can.

torch.compile captures the module, notices when it changes, and replays what forward() does to
Python objects. sce supplies the kernels for the graphs.
"""

import copy
import json
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sce.errors import SceError
from sce.graph import CapturedGraph
from sce.problem_file import ProblemFile
from sce.program import FROZEN, Kernels, make_kernels

# A module may do one thing in its first call, such as filling a table, and another from then on.
_SEARCHING_CALLS = 2
_UNLIKE = "it is not like the example"


class _Found(BaseException):
    """Ends a call at its first graph, before that has run."""


class Optimized(torch.nn.Module):
    """Shares the weights of `original`, and reads them at each call unless they are frozen."""

    def __init__(
        self, original: torch.nn.Module, inputs: tuple[Any, ...], flags: Sequence[str]
    ) -> None:
        super().__init__()
        self.original, self.training = original, original.training
        self._outline, self._supply = _outline(inputs), _Supply(flags)
        kernels = _first_kernels(original, inputs, self._supply)
        self.result, self.folder = kernels.result, kernels.folder
        self._compiled = _compile(self._supply.stand_in_for)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        if named or _outline(inputs) != self._outline:
            warnings.warn(f"PyTorch runs this call, since {_UNLIKE}", stacklevel=2)
            return self.original(*inputs, **named)
        if not self._supply.searching_calls:
            return self._compiled(self.original, inputs)
        try:
            with torch._dynamo.config.patch(allow_rnn=True):
                return self._compiled(self.original, inputs)
        finally:
            self._supply.searching_calls -= 1


class _Supply:
    """Searches only at first, so that a later change of the module holds no caller up."""

    def __init__(self, flags: Sequence[str]) -> None:
        self.searching_calls = _SEARCHING_CALLS
        self._flags = list(flags)
        self._known: dict[str, Kernels] = {}

    def __deepcopy__(self, _: Any) -> "_Supply":
        return self

    def stand_in_for(self, graph: torch.fx.GraphModule) -> CapturedGraph:
        return CapturedGraph(graph, self, FROZEN in self._flags)

    def __call__(self, problem: ProblemFile, precision: str) -> Kernels:
        key = json.dumps([problem.identity, str(problem.device), precision])
        if key not in self._known:
            if not self.searching_calls:
                raise SceError(f"{_UNLIKE}: the module or PyTorch's settings have changed")
            self._known[key] = make_kernels(problem, precision, self._flags)
        return self._known[key]


def _call(module: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
    return module(*inputs)


def _compile(backend: Callable[[torch.fx.GraphModule], Any], **options: Any) -> Callable[..., Any]:
    # torch.compile keeps a few graphs for each piece of code, so each module gets its own copy.
    own = types.FunctionType(_call.__code__.replace(), globals())
    return torch.compile(own, backend=lambda graph, _: backend(graph), dynamic=False, **options)


def _first_kernels(module: torch.nn.Module, inputs: tuple[Any, ...], supply: _Supply) -> Kernels:
    """Captures the module without running it. Raises SceError."""

    def stopping(graph: torch.fx.GraphModule) -> Callable[..., Any]:
        def stop(*given: Any) -> None:
            problem, kernels = supply.stand_in_for(graph).kernels(given)
            exported = kernels.exported._SCE_KERNELS
            if kernels.result.get("frozen_weights") and not exported.unfit(problem.device):
                exported.program.prepare([given[position] for position in problem.order])
            raise _Found(kernels)

        return stop

    name = type(module).__name__
    try:
        with torch.no_grad(), torch._dynamo.config.patch(allow_rnn=True):
            try:
                _compile(stopping, fullgraph=True)(module, inputs)
            except torch._dynamo.exc.TorchDynamoException:
                # Python may now run some of it before the first graph, so that gets copies.
                weights = {id(weight): weight for weight in module.parameters()}
                with torch.random.fork_rng():
                    _compile(stopping)(*copy.deepcopy((module, inputs), weights))
    except _Found as found:
        return found.args[0]
    except SceError as error:
        raise SceError(f"{name} cannot be optimized: {error}") from None
    except Exception as error:
        raise SceError(f"{name} cannot be traced: {error}") from error
    raise SceError(f"{name} cannot be optimized: torch.compile finds no work on tensors in it")


def _outline(value: Any) -> Any:
    """Of an object only its class, since torch.compile checks what it holds."""
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype, value.device
    if isinstance(value, list | tuple):
        return [_outline(item) for item in value]
    if isinstance(value, dict):
        return {key: _outline(item) for key, item in value.items()}
    return value if isinstance(value, int | float | str | None) else type(value)


def optimize(
    module: torch.nn.Module, example_inputs: Any, flags: Sequence[str] = (), frozen: bool = False
) -> Optimized:
    """`example_inputs` is a tensor, or forward()'s arguments. `flags` go to `sce run`.

    With `frozen`, work on the weights alone is done now, on a snapshot. Raises SceError.
    """
    several = isinstance(example_inputs, list | tuple)
    inputs = tuple(example_inputs) if several else (example_inputs,)
    return Optimized(module, inputs, [*flags, *[FROZEN] * frozen])
