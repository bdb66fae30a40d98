"""Loads a problem: a file in KernelBench's format.

instance = load(spec).instantiate("cuda", seed=1)
outputs = instance.call(instance.tensors)
"""

import itertools
import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree

from sce_torch import problem_modes
from sce_torch import problem_objects as objects
from sce_torch.problem_instance import Instance, state_of
from sce_torch.problem_ranges import Band, Ranges
from sce_torch.problem_scope import Scope
from sce_torch.problem_source import Spec, read_source
from sce_torch.problem_text import ProblemError, Refusal, Source

__all__ = ["Instance", "Problem", "ProblemError", "blamed_on", "load", "moved_to", "problem_of"]

_numbers = itertools.count()


class Problem:
    """A loaded file. Its methods raise ProblemError where the file's own code fails."""

    def __init__(self, source: Source) -> None:
        self.source, self.scope = source, Scope(source.file, source.import_folders)
        self.module = types.ModuleType(f"sce_problem_{next(_numbers)}")
        self.module.__file__ = str(source.file or source.origin)
        # Dataclasses and torch.compile look a class's module up by name.
        sys.modules[self.module.__name__] = self.module
        with self.blame("running the file"), self.scope.loading():
            exec(compile(source.text, source.origin, "exec"), vars(self.module))
        for name, form in (("Model", "class Model(nn.Module)"), ("get_inputs", "def get_inputs()")):
            if not callable(getattr(self.module, name, None)):
                raise ProblemError(f"{source.origin}: defines no `{name}`; add `{form}`")
        self.trainable: set[str] = (
            set()
        )  # The parameters that the last model made wants gradients for.
        self.band: Band | None = None
        self.is_as_written = True  # Whether its sizes are the file's own.
        if hasattr(self.module, "size_ranges"):
            ranges = Ranges(vars(self.module), source.origin)
            self.band = Band(ranges, source.band)
            sizes = source.sizes or self.band.hints
            self.is_as_written = sizes == ranges.own
            vars(self.module).update(sizes)

    def init_inputs(self) -> list[Any]:
        with self.blame("get_init_inputs()"), self.scope.active():
            return list(getattr(self.module, "get_init_inputs", list)() or [])

    def build_model(self, device: torch.device | str) -> torch.nn.Module:
        """Draws weights from PyTorch's global generator. On "meta" it allocates nothing."""
        arguments = self.init_inputs()
        with self.blame("Model's constructor"), self.scope.active():
            try:
                with problem_modes.drawing_on(device):
                    model = self.module.Model(*arguments)
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, NotImplementedError, TypeError):
                # The constructor may need its tensors' values, or hand them to NumPy.
                with problem_modes.drawing_on("cpu"):
                    model = self.module.Model(*arguments)
        if not isinstance(model, torch.nn.Module):
            raise ProblemError(f"{self.source.origin}: `Model` must derive from torch.nn.Module")
        self.trainable = {name for name, each in model.named_parameters() if each.requires_grad}
        return moved_to(device, model.requires_grad_(False))

    def make_inputs(self, device: torch.device | str) -> list[Any]:
        """forward()'s arguments, drawn on `device` itself. On "meta" it allocates nothing."""
        with self.blame("get_inputs()"):
            with self.scope.active(), problem_modes.drawing_on(device):
                inputs = self.module.get_inputs()
            line = getattr(getattr(self.module.get_inputs, "__code__", None), "co_firstlineno", 0)
            if not isinstance(inputs, list | tuple):
                raise ProblemError(
                    f"{self.source.origin}: get_inputs() must return a list of forward()'s "
                    f"arguments, not {type(inputs).__name__}"
                )
            moved: dict[int, torch.Tensor] = {}
            for leaf in pytree.tree_leaves(inputs):
                if isinstance(leaf, torch.Tensor):
                    moved[id(leaf)] = leaf.to(device)
                elif objects.holds_tensor(leaf):
                    kind = type(leaf).__name__
                    cause = f"it passes tensors inside a {kind}; use a tuple, list or dict"
                    raise Refusal(cause, line)
        return list(pytree.tree_map_only(torch.Tensor, lambda t: moved[id(t)], list(inputs)))

    def instantiate(self, device: torch.device | str, seed: int | None = None) -> Instance:
        if seed is not None:
            torch.manual_seed(seed)
        return Instance(self, self.build_model(device), self.make_inputs(device))

    def blank(self) -> Instance:
        """For its shapes. It holds data only if its code needs values."""
        try:
            return self.instantiate("meta", seed=0)
        except ProblemError:
            return self.instantiate("cpu", seed=0)

    def blame(self, step: str) -> AbstractContextManager[None]:
        return blamed_on(self.source.origin, step)


def moved_to(device: torch.device | str, model: torch.nn.Module) -> torch.nn.Module:
    """Unlike `model.to`, it also moves the tensors that are no parameters or buffers."""
    for slot, tensor in state_of(model):
        if (moved := tensor.to(device)) is not tensor:
            slot.fill(model, moved)
    return model


@contextmanager
def blamed_on(origin: str, step: str) -> Iterator[None]:
    """Turns a failure of a file's code into a ProblemError that gives the line."""
    try:
        yield
    except (ProblemError, torch.OutOfMemoryError):
        raise
    except SyntaxError as error:
        raise ProblemError(f"{origin}:{error.lineno or 1}: syntax error: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == origin]
        if isinstance(error, Refusal) and error.line:
            lines.append(f":{error.line}")
        raise ProblemError(f"{origin}{''.join(lines[-1:])}: {_cause(step, error)}") from error


def load(spec: Spec | str) -> Problem:
    """Takes a spec (see problem_source) or its JSON. Raises ProblemError."""
    return problem_of(read_source(spec))


def problem_of(source: Source) -> Problem:
    if source.training is None:
        return Problem(source)
    from sce_torch.training.step import Pass  # It is a Problem, and loads AOTAutograd.

    return Pass(source)


def _cause(step: str, error: BaseException) -> str:
    kind = type(error).__name__
    if isinstance(error, Refusal):
        return f"cannot be exported: {error}"
    if "DataDependent" in kind or "DynamicOutputShape" in kind:
        return (
            "cannot be exported: its control flow or a shape depends on a tensor's values; "
            "use torch.where or a mask instead"
        )
    first_line = str(error).strip().partition("\n")[0][:500]
    return f"{step} raised {kind}: {first_line}"
