"""Walks the Python objects that a model's forward() can read and change.

A path leads from a dictionary of roots to a value. The roots' names are Python expressions, such as
`self` or `globals()`, so every path is one too.
"""

import argparse
import collections
import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks")
MODULE_TABLES = ("_parameters", "_buffers", "_modules")

# What PyTorch keeps for itself. A recurrent layer rebuilds its two lists from its parameters.
_BOOKKEEPING = {*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs"} - {
    "training",
    *HOOK_TABLES,
    *MODULE_TABLES,
}
_LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names}
_SCALARS = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device, enum.Enum)
_MOST_ENTERED_KEYS = 16  # Of a dictionary of plain data. A longer one is taken as a whole.
_SEQUENCES = (list, tuple, collections.deque)
_OPEN_CLASSES = (torch.nn.Module, types.SimpleNamespace, argparse.Namespace)


class Step(NamedTuple):
    key: Any
    is_attribute: bool = False

    def __str__(self) -> str:
        return f".{self.key}" if self.is_attribute else f"[{self.key!r}]"


Path = tuple[Step, ...]
Roots = dict[str, Any]


def is_data(value: Any) -> bool:
    """Whether its repr says all that there is to it."""
    if type(value) in (list, tuple, set, frozenset, torch.Size):
        return all(map(is_data, value))
    if type(value) is dict:
        return len(value) > _MOST_ENTERED_KEYS and all(map(is_data, value.items()))
    return isinstance(value, _SCALARS)


def members(value: Any) -> dict[Step, Any] | None:
    """None for data, tensors, functions and the objects of Python's and PyTorch's own classes."""
    if isinstance(value, torch.Tensor | type) or is_data(value):
        return None
    if isinstance(value, dict):
        return {Step(key): item for key, item in value.items()}
    if isinstance(value, _SEQUENCES):
        return {Step(index): item for index, item in enumerate(value)}
    if not (
        own_classes(value) or isinstance(value, _OPEN_CLASSES) or dataclasses.is_dataclass(value)
    ):
        return None
    found = {
        name: getattr(value, name, None)
        for owner in own_classes(value)
        for name, item in vars(owner).items()
        if not name.startswith(("__", "_abc_"))
        and (isinstance(item, types.MemberDescriptorType) or not hasattr(item, "__get__"))
    }
    found |= getattr(value, "__dict__", {})
    hidden = _BOOKKEEPING if isinstance(value, torch.nn.Module) else ()
    return {Step(name, True): item for name, item in found.items() if name not in hidden}


def own_classes(value: Any) -> list[type]:
    """Those of its classes that are neither Python's nor PyTorch's."""
    return [c for c in type(value).__mro__ if c.__module__.partition(".")[0] not in _LIBRARIES]


def walk(roots: Roots) -> Iterator[tuple[Path, Any]]:
    """Depth first. An object that is reached again is yielded again, but not entered."""
    pending: list[tuple[Path, Any]] = [((Step(n),), v) for n, v in reversed(roots.items())]
    entered: dict[int, Any] = {}
    while pending:
        path, value = pending.pop()
        yield path, value
        if id(value) not in entered and (inside := members(value)):
            entered[id(value)] = value
            pending += [((*path, step), item) for step, item in reversed(inside.items())]


def holds_tensor(value: Any) -> bool:
    return any(isinstance(item, torch.Tensor) for _, item in walk({"": value}))


def expression(path: Path) -> str:
    return f"{path[0].key}{''.join(map(str, path[1:]))}"


def dotted_name(path: Path) -> str:
    """Below its root, and as PyTorch names parameters: `layers.0.weight`."""
    return ".".join(str(step.key) for step in path[1:] if step.key not in MODULE_TABLES)


def get(roots: Roots, path: Path, otherwise: Any = None) -> Any:
    def follow(value: Any, step: Step) -> Any:
        return getattr(value, step.key) if step.is_attribute else value[step.key]

    try:
        return functools.reduce(follow, path, roots)
    except (LookupError, AttributeError, TypeError):
        return otherwise


def put(roots: Roots, path: Path, value: Any) -> None:
    """Makes a tuple on the way anew. Does nothing if the path leads nowhere."""
    owner, step = get(roots, path[:-1]), path[-1]
    if get(roots, path, ...) is ...:
        return
    if isinstance(owner, tuple):
        items = [value if index == step.key else item for index, item in enumerate(owner)]
        put(roots, path[:-1], getattr(type(owner), "_make", type(owner))(items))
    elif step.is_attribute:
        object.__setattr__(owner, step.key, value)
    else:
        owner[step.key] = value


class Snapshot:
    """All that `walk` reaches, as it is now. The values in tensors are no part of it."""

    def __init__(self, roots: Roots) -> None:
        self._values = dict(walk(roots))  # Kept, so that no address is used again.
        self._marks = {path: _mark(value) for path, value in self._values.items()}

    def first_change(self, roots: Roots) -> Path | None:
        now = Snapshot(roots)._marks
        before = self._marks
        return next((p for p in (*now, *before) if now.get(p) != before.get(p)), None)


def _mark(value: Any) -> Any:
    if is_data(value):
        return repr(value)
    return id(value) if members(value) is None else type(value)
