"""sce.optimize: a module that runs sce's kernels where it can.

torch.compile captures the module, notices when it changes, and replays what forward() does to
Python objects. sce supplies the kernels for the graphs.
"""

import contextlib
import copy
import functools
import inspect
import json
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from sce.declared import Declared
from sce.errors import SceError
from sce.graph import CapturedGraph
from sce.layers import table_of
from sce.problem_file import ProblemFile
from sce.program import FROZEN, Kernels, flags_for, make_kernels
from sce.sizes import DECLARED

# A module may do one thing in its first call, such as filling a table, and another from then on.
_SEARCHING_CALLS = 2
_UNLIKE = "it is not like the example"


class _Found(BaseException):
    """Ends a call at its first graph, before that has run."""


class Optimized:
    """Mixed into the module's own class. The two objects share all their attributes, so weights,
    hooks and methods such as generate() are the original's."""

    original: torch.nn.Module
    result: dict[str, Any]
    folder: Path
    _sce_calls: "_Calls"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():  # The caller's own compiler wants the module itself.
            return self.original(*args, **kwargs)
        if self.__dict__ is not self.original.__dict__:  # A replica, as DataParallel makes.
            return type(self.original).__call__(self, *args, **kwargs)
        return self._sce_calls.make(self.original, args, kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return _stand_in(copy.deepcopy(self.original, memo), self._sce_calls.for_a_copy())

    def __reduce_ex__(self, protocol: Any) -> Any:
        """What is saved is the original."""
        return copy.copy, (self.original,)


def _stand_in(original: torch.nn.Module, calls: "_Calls") -> Any:
    kind = type(original)

    @functools.wraps(kind.forward)  # generate() reads its signature.
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        has_hooks = self._forward_hooks or self._forward_pre_hooks
        if has_hooks or torch.compiler.is_compiling() or self.__dict__ is not original.__dict__:
            return kind.forward(self, *args, **kwargs)
        return calls.make(original, args, kwargs)

    members = {"original": original, "_sce_calls": calls, "forward": forward}
    members |= {"result": calls.first.result, "folder": calls.first.folder}
    members |= {"__module__": kind.__module__, "__doc__": kind.__doc__}
    optimized: Any = object.__new__(type(kind.__name__, (Optimized, kind), members))
    object.__setattr__(optimized, "__dict__", original.__dict__)
    return optimized


class _Calls:
    """Sends the calls that are like the example through torch.compile."""

    def __init__(self, outline: Any, declared: Declared, supply: "_Supply", first: Kernels) -> None:
        self._outline, self._declared, self._supply, self.first = outline, declared, supply, first
        self._compiled = _compile(supply.stand_in_for)

    def for_a_copy(self) -> "_Calls":
        return _Calls(self._outline, self._declared, self._supply, self.first)

    def make(self, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        marked = self._declared.marked((args, kwargs))
        if marked is None or _outline(marked) != self._outline:
            warnings.warn(f"PyTorch runs this call, since {_UNLIKE}", stacklevel=3)
            return module(*args, **kwargs)
        if not self._supply.searching_calls:
            return self._compiled(module, *marked)
        try:
            with torch._dynamo.config.patch(allow_rnn=True):
                return self._compiled(module, *marked)
        finally:
            self._supply.searching_calls -= 1


class _Supply:
    """Searches only at first, so that a later change of the module holds no caller up."""

    def __init__(self, flags: Sequence[str], trains: bool) -> None:
        self.searching_calls, self.trains = _SEARCHING_CALLS, trains
        self._flags = list(flags)
        self._known: dict[str, Kernels] = {}

    def stand_in_for(self, graph: torch.fx.GraphModule) -> CapturedGraph:
        return CapturedGraph(graph, self, FROZEN in self._flags, self.trains)

    def __call__(self, problem: ProblemFile, precision: str) -> Kernels:
        key = json.dumps([problem.identity, str(problem.device), precision])
        if key not in self._known:
            if not self.searching_calls:
                raise SceError(f"{_UNLIKE}: the module or PyTorch's settings have changed")
            self._known[key] = make_kernels(problem, precision, self._flags)
        return self._known[key]


def _call(module: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return module(*args, **kwargs)


def _compile(backend: Callable[[torch.fx.GraphModule], Any], **options: Any) -> Callable[..., Any]:
    # torch.compile keeps a few graphs for each piece of code, so each module gets its own copy.
    own = types.FunctionType(_call.__code__.replace(), globals())
    return torch.compile(own, backend=lambda graph, _: backend(graph), dynamic=False, **options)


def _first_kernels(module: torch.nn.Module, call: tuple[Any, Any], supply: _Supply) -> Kernels:
    """Captures the module without running it. Raises SceError."""

    def stopping(graph: torch.fx.GraphModule) -> Callable[..., Any]:
        def stop(*given: Any) -> None:
            captured = supply.stand_in_for(graph)
            varies = any(t.shape[dim] > 1 for t in given for dim in getattr(t, DECLARED, ()))
            sizes = None
            with contextlib.nullcontext() if varies else contextlib.suppress(SceError):
                sizes = captured.sizes(given)
            problem, kernels = captured.kernels(given, sizes)
            exported = kernels.exported._SCE_KERNELS
            if kernels.result.get("frozen_weights") and not exported.unfit(problem.device):
                exported.prepare(problem.tensors + (sizes.own if sizes else []))
            raise _Found(kernels)

        return stop

    name = type(module).__name__
    try:
        with torch.set_grad_enabled(supply.trains), torch._dynamo.config.patch(allow_rnn=True):
            try:
                _compile(stopping, fullgraph=True)(module, *call)
            except torch._dynamo.exc.TorchDynamoException:
                # Python may now run some of it before the first graph, so that gets copies.
                weights = {id(weight): weight for weight in module.parameters()}
                with torch.random.fork_rng():
                    _compile(stopping)(*copy.deepcopy((module, *call), weights))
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
        if varying := getattr(value, DECLARED, None):
            fixed = [size for dim, size in enumerate(value.shape) if dim not in varying]
            return fixed, value.dtype, value.device
        return value.shape, value.stride(), value.dtype, value.device
    if isinstance(value, list | tuple):
        return [_outline(item) for item in value]
    if isinstance(value, dict):
        return {key: _outline(item) for key, item in value.items()}
    return value if isinstance(value, int | float | str | None) else type(value)


def _as_call(module: torch.nn.Module, example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A mapping, such as a tokenizer gives, holds keyword arguments if forward() takes those."""
    if isinstance(example, list | tuple):
        return tuple(example), {}
    if isinstance(example, Mapping):
        with contextlib.suppress(TypeError):
            inspect.signature(module.forward).bind(**example)
            return (), dict(example)
    return (example,), {}


def optimize(
    module: torch.nn.Module,
    example_inputs: Any = (),
    flags: Sequence[str] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    ranges: Mapping[int, range] | None = None,
    frozen: bool = False,
    mode: str | None = None,
    backward: bool = False,
) -> Any:
    """`example_inputs` and `kwargs` are forward()'s arguments. `flags` go to `sce run`.

    `ranges` gives the sizes that some dimensions of the first tensor may have. With `frozen`, work
    on the weights alone is done now, on a snapshot. With `backward`, the kernels are for training.
    Raises SceError.
    """
    if isinstance(module, Optimized):
        module = module.original
    args, named = _as_call(module, example_inputs)
    call = (args, named | dict(kwargs or {}))
    supply = _Supply(flags_for(flags, frozen, mode), backward)
    declared = Declared(call, ranges or {})
    first, *_ = (_first_kernels(module, each, supply) for each in declared.corners(call))
    return _stand_in(module, _Calls(_outline(declared.marked(call)), declared, supply, first))


def report(optimized: Optimized) -> str:
    """A table of the layers of its first graph: time, distance from the floor, implementation."""
    return table_of(optimized._sce_calls.first.layers)
