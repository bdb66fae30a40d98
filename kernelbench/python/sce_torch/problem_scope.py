"""Keeps what a problem's code does to its process to that problem.

The judge serves many problems at once. Each sees the files beside it, as under `python FILE`, and
its own default type, environment and patches of PyTorch. None sees another's.
"""

import os
import sys
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

_ABSENT: Any = object()
_SYSTEM_PATH = frozenset(sys.path)


def _flag(owner: Any, name: str) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    return lambda: getattr(owner, name), lambda value: setattr(owner, name, value)


# The judge's precision class and device decide these, so a problem's choice does not last.
_OVERRULED = [
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (
        lambda: getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None),
        torch.set_default_device,
    ),
    *(
        _flag(torch.backends.cudnn, name)
        for name in ("allow_tf32", "benchmark", "deterministic", "enabled")
    ),
]


class Scope:
    """Not thread-safe: all that it changes belongs to the process."""

    def __init__(self, file: Path | None, folders: tuple[Path, ...] = ()) -> None:
        self.default_dtype = torch.get_default_dtype()
        self._directory = os.getcwd()
        self._path = [str(file.resolve().parent)] if file else []
        self._path += map(str, folders)
        self._environment: dict[str, Any] = {}
        self._modules: dict[str, Any] = {}
        self._patches: dict[tuple[Any, str], Any] = {}
        self._is_active = False

    @contextmanager
    def active(self) -> Iterator[None]:
        """For running the problem's code. It may be entered again from within."""
        if self._is_active:
            yield
            return
        with ExitStack() as undo:
            for read, write in _OVERRULED:
                undo.callback(_reset, read, write, read())
            undo.callback(self._leave, torch.get_default_dtype(), os.getcwd(), list(sys.path))
            torch.set_default_dtype(self.default_dtype)
            os.chdir(self._directory)
            sys.path[:0] = self._path
            undo.enter_context(_laid_over(os.environ, self._environment))
            undo.enter_context(_laid_over(sys.modules, self._modules))
            undo.callback(self._collect_modules, set(sys.modules))
            undo.callback(_patch, _patch(self._patches))
            self._is_active = True
            yield

    @contextmanager
    def loading(self) -> Iterator[None]:
        """For running the file itself, which is where programs set variables and patch."""
        environment, attributes, known = dict(os.environ), _torch_attributes(), set(sys.modules)
        try:
            with self.active():
                yield
        finally:
            for name in environment.keys() | os.environ.keys():
                if os.environ.get(name) != environment.get(name):
                    self._environment[name] = os.environ.get(name, _ABSENT)
                    _assign(os.environ, name, environment.get(name, _ABSENT))
            # A library patches once, for all who import it.
            libraries = sys.modules.keys() - known
            self._patches = {
                place: value
                for place, value in _torch_attributes().items()
                if value is not attributes.get(place, _ABSENT)
                and getattr(value, "__module__", None) not in libraries
            }
            _patch({place: attributes.get(place, _ABSENT) for place in self._patches})

    def _leave(self, dtype: torch.dtype, directory: str, path: list[str]) -> None:
        self._is_active = False
        self.default_dtype, self._directory = torch.get_default_dtype(), os.getcwd()
        self._path = [entry for entry in sys.path if entry not in path or entry in self._path]
        self._path = list(dict.fromkeys(self._path))
        torch.set_default_dtype(dtype)
        os.chdir(directory)
        sys.path[:] = path

    def _collect_modules(self, known: set[str]) -> None:
        """Takes those that were found through the problem's own folders out of `sys.modules`."""
        if not (new := sys.modules.keys() - known):
            return
        folders = [Path(e).resolve() for e in sys.path if e in self._path or e not in _SYSTEM_PATH]
        for name in new:
            top = name.partition(".")[0]
            spec = getattr(sys.modules.get(top) or self._modules.get(top), "__spec__", None)
            places = spec and (spec.submodule_search_locations or [spec.origin or ""])
            if any(Path(place).parent.resolve() in folders for place in places or () if place):
                self._modules[name] = sys.modules.pop(name)


def _reset(read: Callable[[], Any], write: Callable[[Any], Any], value: Any) -> None:
    try:
        if read() == value:
            return
    except RuntimeError:  # PyTorch has two ways to set TF32, and raises when they disagree.
        pass
    write(value)


def _assign(table: MutableMapping[str, Any], name: str, value: Any) -> None:
    if value is _ABSENT:
        table.pop(name, None)
    else:
        table[name] = value


@contextmanager
def _laid_over(table: MutableMapping[str, Any], entries: dict[str, Any]) -> Iterator[None]:
    before = {name: table.get(name, _ABSENT) for name in entries}
    for name, value in entries.items():
        _assign(table, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            _assign(table, name, value)


def _torch_attributes() -> dict[tuple[Any, str], Any]:
    layers = [item for item in vars(torch.nn).values() if isinstance(item, type)]
    owners = [torch, torch.Tensor, torch.nn, torch.nn.functional, torch.nn.init, *layers]
    return {
        (owner, name): value
        for owner in owners
        for name, value in vars(owner).items()
        if callable(value) and (owner is torch.Tensor or not name.startswith("_"))
    }


def _patch(patches: dict[tuple[Any, str], Any]) -> dict[tuple[Any, str], Any]:
    """Returns the patches that undo these."""
    before = {(owner, name): vars(owner).get(name, _ABSENT) for owner, name in patches}
    for (owner, name), value in patches.items():
        if value is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, value)
    return before
