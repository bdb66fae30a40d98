"""Finds what a model's forward() does besides returning results, without computing anything.

Writes to arguments and to the module's tensors become outputs. What no kernel can do is refused:
changing Python objects, most ways to draw random numbers, and writing to memory that has two names.
"""

import itertools
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from sce_torch import problem_modes
from sce_torch import problem_objects as objects
from sce_torch.problem_fakes import faked
from sce_torch.problem_random import is_draw
from sce_torch.problem_text import Refusal

if TYPE_CHECKING:
    from sce_torch.problem_instance import Instance

MAX_OPERATIONS = 100_000
TOO_LONG = f"it has more than {MAX_OPERATIONS:,} operations; optimize a part of it, such as a layer"
_ENTER_AUTOCAST = torch.autocast.__enter__
_RANDOM = "it draws random numbers; use torch.rand, randn or randint, or pass them as an argument"
_DROPOUT = "its dropout draws random numbers; put the model, or that layer, in eval() mode"


@dataclass(frozen=True)
class Effects:
    """Slots are numbered as in `Instance.tensors`."""

    written: tuple[int, ...]  # The slots that it writes to in place.
    rebound: tuple[int, ...]  # The slots that it gives another tensor.
    views: tuple[int, ...]  # For each result, the slot whose memory it lies in, or -1.
    # For each output of the graph, the slot whose new value it is, or -1. The results come first.
    # An argument that is written and then returned is one output, not two. A slot that is written
    # and then given another tensor has two: the old tensor's values, and then the new one's.
    updates: tuple[int, ...]
    functional_dropout: bool

    @property
    def mutated(self) -> tuple[int, ...]:
        return tuple(sorted({*self.written, *self.rebound}))

    @property
    def appended(self) -> tuple[int, ...]:
        """The slots whose new values follow the results."""
        return self.updates[len(self.views) :]

    def appended_values(self, before: Sequence[Any], after: Sequence[Any]) -> list[Any]:
        """From the tensors that the slots held before and after a call."""
        pairs = itertools.zip_longest(self.appended, self.appended[1:])
        return [(before if slot == following else after)[slot] for slot, following in pairs]


def find_effects(instance: "Instance") -> Effects:
    """Raises Refusal."""
    before, generators = objects.Snapshot(instance.roots()), _generator_states()
    with _on_fakes(instance) as (fakes, dropout), _Writes(instance, fakes) as writes:
        returned, after = instance.run(fakes)
    if (path := before.first_change(instance.roots())) is not None:
        name = objects.expression(path)
        raise Refusal(
            f"it changes `{name}`, which kernels cannot do; keep state in a buffer of fixed shape",
            _line_that_changes(instance, lambda fresh: repr(_describe(fresh, path))),
        )
    # A first run also imports much of PyTorch, which draws numbers of its own.
    if _generator_states() != generators and (
        line := _line_that_changes(instance, lambda _: _generator_states())
    ):
        raise Refusal(_RANDOM, line)
    for leaf in pytree.tree_leaves(returned):
        if not (isinstance(leaf, torch.Tensor) or objects.is_data(leaf)):
            raise Refusal(
                f"it returns a {type(leaf).__name__}; return tensors, in tuples, lists or dicts",
                _line_that_changes(instance, lambda _: None, or_last=True),
            )

    rebound = [i for i, t in enumerate(after) if t is None or not same_view(t, fakes[i])]
    for slot in rebound:
        _check_rebinding(instance, slot, after[slot])
    results = tensors_in(returned)
    updates = [-1] * len(results)
    for slot in sorted({*writes.slots, *rebound}):
        returned_at = [i for i, result in enumerate(results) if result is fakes[slot]]
        if returned_at and slot < instance.user_count:
            updates[returned_at[0]] = slot
        else:
            updates += [slot] * ((slot in writes.slots) + (slot in rebound))
    views = tuple(owner_of(result, fakes) for result in results)
    written = tuple(sorted(writes.slots))
    return Effects(written, tuple(rebound), views, tuple(updates), dropout.found)


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def owner_of(tensor: torch.Tensor, among: Sequence[torch.Tensor]) -> int:
    """The first of them that has its storage, or -1."""
    storage = tensor.untyped_storage()
    return next((i for i, other in enumerate(among) if other.untyped_storage() is storage), -1)


def same_view(a: torch.Tensor, b: torch.Tensor) -> bool:
    layouts = [(t.shape, t.stride(), t.storage_offset(), t.dtype) for t in (a, b)]
    return a.untyped_storage() is b.untyped_storage() and layouts[0] == layouts[1]


@contextmanager
def _on_fakes(instance: "Instance") -> Iterator[tuple[list[torch.Tensor], problem_modes.NoDropout]]:
    dropout = problem_modes.NoDropout(None if instance.without_dropout else Refusal(_DROPOUT))
    with (
        faked(instance.tensors) as fakes,
        problem_modes.on_device("cpu"),
        dropout,
        mock.patch.object(torch.autocast, "__enter__", _enter_autocast),
    ):
        yield fakes, dropout


def _enter_autocast(autocast: Any) -> Any:
    """The trace's tensors are on the CPU, where a GPU's autocast would do nothing."""
    if autocast.device == "cuda" and autocast._enabled:
        raise Refusal("it switches autocast on; cast its weights and inputs instead")
    return _ENTER_AUTOCAST(autocast)


class _Writes(TorchDispatchMode):
    """Sees every operator, and so the writes that no version counter does."""

    def __init__(self, instance: "Instance", fakes: list[torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.slots: set[int] = set()
        self._instance, self._fakes = instance, fakes
        self._foreign_views: list[torch.Tensor] = []  # Of tensors that are in no slot.
        self._operations = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._operations += func.namespace != "prim"
        if self._operations > MAX_OPERATIONS:  # Tracing them would take many times as long.
            raise Refusal(TOO_LONG)
        schema = func._schema
        named = dict(zip((a.name for a in schema.arguments), args, strict=False)) | (kwargs or {})
        if (
            torch.Tag.nondeterministic_seeded in func.tags
            and not is_draw(func)
            and _draws(schema, named)
        ):
            raise Refusal(_DROPOUT if "bernoulli" in schema.name else _RANDOM)
        for argument in schema.arguments:
            if argument.alias_info is not None and argument.alias_info.is_write:
                for tensor in tensors_in(named.get(argument.name)):
                    self._note(tensor, torch.Tag.inplace_view in func.tags)
        results = func(*args, **(kwargs or {}))
        if func.is_view and "lift_fresh" not in schema.name and not isinstance(args[0], FakeTensor):
            self._foreign_views += tensors_in(results)
        return results

    def _note(self, tensor: torch.Tensor, changes_layout: bool) -> None:
        if changes_layout:
            if any(tensor is fake for fake in self._fakes):
                raise Refusal("it changes the shape of an argument or a weight; use a view")
            return
        if not isinstance(tensor, FakeTensor) or owner_of(tensor, self._foreign_views) >= 0:
            raise Refusal("it writes to a tensor outside the model; use register_buffer()")
        if (slot := owner_of(tensor, self._fakes)) < 0 or slot in self.slots:
            return
        self.slots.add(slot)
        tensors, slots = self._instance.tensors, self._instance.slots
        for other, own in enumerate(tensors):
            if other != slot and _overlap(own, tensors[slot]):
                raise Refusal(
                    f"it writes to {slots[slot].name}, which shares its memory with "
                    f"{slots[other].name}; give each a tensor of its own"
                )


def _draws(schema: Any, named: dict[str, Any]) -> bool:
    """Attention, recurrent layers and the like carry the tag also where they draw nothing."""
    defaults = {argument.name: argument.default_value for argument in schema.arguments}
    switches = defaults.keys() & {"dropout_p", "dropout", "train", "training"}
    return all(named.get(name, defaults[name]) not in (False, 0) for name in switches)


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    def span(t: torch.Tensor) -> tuple[int, int]:
        last = sum((size - 1) * stride for size, stride in zip(t.shape, t.stride(), strict=True))
        return t.storage_offset() * t.itemsize, (t.storage_offset() + last + 1) * t.itemsize

    (a_start, a_end), (b_start, b_end) = span(a), span(b)
    return a.untyped_storage() is b.untyped_storage() and a_start < b_end and b_start < a_end


def _check_rebinding(instance: "Instance", slot: int, new: Any) -> None:
    old, paths = instance.tensors[slot], instance.slots[slot].paths
    if new is None or (new.shape, new.dtype) != (old.shape, old.dtype):
        cause = "gives `{}` another shape or type; allocate it once, and write into it"
    elif len(paths) > 1 or isinstance(objects.get(instance.roots(), paths[0][:-1]), tuple):
        cause = "gives `{}` another tensor; write into it with copy_() instead"
    else:
        return
    raise Refusal(
        "it " + cause.format(f"self.{instance.slots[slot].name}"),
        _line_that_changes(instance, lambda fresh: id(objects.get(fresh.roots(), paths[0]))),
    )


def _describe(instance: "Instance", path: objects.Path) -> Any:
    value = objects.get(instance.roots(), path)
    return value if objects.is_data(value) else id(value)


def _generator_states() -> Any:
    numpy = sys.modules.get("numpy.random")
    return random.getstate(), numpy and repr(numpy.get_state()[2:]) + str(numpy.get_state()[1][0])


def _line_that_changes(
    instance: "Instance", observe: Callable[["Instance"], Any], or_last: bool = False
) -> int:
    """Runs a fresh model, and gives the line of the problem's file at which what `observe` returns
    changes. If it does not, that is zero, or the last line that ran."""
    fresh, origin = instance.afresh(), instance.problem.source.origin
    seen: list[Any] = []
    line, found = 0, False

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal line, found
        if frame.f_code.co_filename != origin or found:
            return None
        seen.append(observe(fresh))
        found = seen[-1] != seen[0]
        line = line if found else frame.f_lineno
        return trace

    outer = sys.gettrace()
    with _on_fakes(fresh) as (fakes, _):
        sys.settrace(trace)
        try:
            fresh.run(fakes)
        finally:
            sys.settrace(outer)
    return line if found or or_last else 0
