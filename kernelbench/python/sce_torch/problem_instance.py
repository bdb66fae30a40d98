"""A problem's model and arguments as a pure function over a flat list of tensors.

`Instance.tensors` is in the order of the graph's inputs: the tensors among forward()'s arguments
(nested ones depth first), parameters, module buffers, then the other tensors that modules hold.
Each has the strides and storage offset that the problem gave it, and the graph's buffer starts
where its storage starts. Arguments that are not tensors are baked in.

`Instance.call` returns the graph's outputs: the tensors that forward() returns, then the new value
of each argument and piece of module state that it changes. Generated kernels write each one dense
and row-major.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch.utils import _pytree as pytree

from sce_torch import problem_modes
from sce_torch import problem_objects as objects
from sce_torch.problem_effects import Effects, find_effects, tensors_in
from sce_torch.problem_text import Refusal

if TYPE_CHECKING:
    from sce_torch.problem import Problem

Tensors = list[torch.Tensor]


@dataclass(frozen=True)
class Slot:
    name: str
    kind: str  # "user", "parameter", "buffer" or "constant".
    paths: tuple[objects.Path, ...] = ()  # From `self` to each place that holds it.

    def fill(self, model: torch.nn.Module, tensor: torch.Tensor) -> None:
        learned = self.kind == "parameter"
        held = torch.nn.Parameter(tensor, requires_grad=False) if learned else tensor
        for path in self.paths:
            objects.put({"self": model}, path, held)

    def content(self, model: torch.nn.Module) -> torch.Tensor:
        return objects.get({"self": model}, self.paths[0])


def state_of(model: torch.nn.Module) -> list[tuple[Slot, torch.Tensor]]:
    """Every tensor that the model holds, once."""
    paths: dict[int, list[objects.Path]] = {}
    others: list[tuple[str, torch.Tensor]] = []
    for path, value in objects.walk({"self": model}):
        if isinstance(value, torch.Tensor):
            paths.setdefault(id(value), []).append(path)
            others.append((objects.dotted_name(path), value))
    kinds = {
        "parameter": model.named_parameters(),
        "buffer": model.named_buffers(),
        "constant": others,
    }
    return [
        (Slot(name, kind, tuple(paths.pop(id(tensor)))), tensor)
        for kind, named in kinds.items()
        for name, tensor in named
        if id(tensor) in paths
    ]


class Instance:
    """A model with one draw of its weights and inputs."""

    def __init__(
        self, problem: "Problem", model: torch.nn.Module, arguments: Sequence[Any]
    ) -> None:
        self.problem, self.model, self.arguments = problem, model, list(arguments)
        self.without_dropout = problem.source.without_dropout
        self._module_dropout = self.without_dropout and problem_modes.disable_dropout_modules(model)
        self._leaves, self._tree = pytree.tree_flatten(self.arguments)
        user = tensors_in(self._leaves)
        named = [(Slot(f"input{i}", "user"), tensor) for i, tensor in enumerate(user)]
        named += state_of(model)
        self.slots = [slot for slot, _ in named]
        self.tensors = [tensor.detach() for _, tensor in named]
        self.user_count = len(user)

    @cached_property
    def effects(self) -> Effects:
        """Found by one run on fake tensors. May be assigned from another draw, to save that run."""
        with self.problem.blame("forward()"):
            return find_effects(self)

    @property
    def dropout_disabled(self) -> bool:
        return self._module_dropout or self.effects.functional_dropout

    def roots(self) -> objects.Roots:
        """All the Python objects that forward() starts from."""
        variables = {n: v for n, v in vars(self.problem.module).items() if not n.startswith("__")}
        return {"self": self.model, "args": self.arguments, "globals()": variables}

    def afresh(self) -> "Instance":
        """Of the file run again, so that nothing that this one did is left."""
        return type(self.problem)(self.problem.source).blank()

    def call(self, tensors: Sequence[torch.Tensor]) -> Tensors:
        """The graph's outputs. Changes nothing in `tensors`."""
        written = self.effects.written
        copies = [t.clone() if i in written else t for i, t in enumerate(tensors)]
        with self.running(copies[0].device if copies else None):
            returned, after = self.run(copies)
        return tensors_in(returned) + self.effects.appended_values(copies, after)

    def forward(
        self, model: Callable[..., Any] | None = None, device: torch.device | None = None
    ) -> Tensors:
        """The graph's outputs from the model itself, or a compiled form of it, on its own tensors.

        New tensors are made on `device`, if one is given.
        """
        before = self.current() if self.effects.rebound else self.tensors
        with self.running(device):
            returned = (self.model if model is None else model)(*self.arguments)
        after = self.current() if self.effects.rebound else before
        return tensors_in(returned) + self.effects.appended_values(before, after)

    def current(self) -> Tensors:
        """What each slot holds now."""
        state = [slot.content(self.model) for slot in self.slots[self.user_count :]]
        return self.tensors[: self.user_count] + state

    def run(self, tensors: Sequence[torch.Tensor]) -> tuple[Any, list[Any]]:
        """What forward() returns, and what each slot holds afterwards. May change `tensors`."""
        user, roots = iter(tensors), {"self": self.model}
        leaves = [next(user) if isinstance(leaf, torch.Tensor) else leaf for leaf in self._leaves]
        arguments = pytree.tree_unflatten(leaves, self._tree)
        given = objects.Snapshot({"args": arguments})
        with ExitStack() as undo, self.problem.scope.active():
            for slot, tensor in zip(self.slots, tensors, strict=True):
                for path in slot.paths:
                    undo.callback(objects.put, roots, path, objects.get(roots, path))
                    objects.put(roots, path, tensor)
            returned = self.model(*arguments)
            after = [*tensors[: self.user_count]]
            for slot, tensor in list(zip(self.slots, tensors, strict=True))[self.user_count :]:
                held = [objects.get(roots, path) for path in slot.paths]
                new = next((each for each in held if each is not tensor), tensor)
                after.append(new if isinstance(new, torch.Tensor) else None)
        if (changed := given.first_change({"args": arguments})) is not None:
            line = getattr(self.model.forward, "__code__", None)
            raise Refusal(
                f"it changes its argument `{objects.expression(changed)}`; return the new value",
                line.co_firstlineno if line else 0,
            )
        return returned, after

    def hold(self, tensors: Sequence[torch.Tensor]) -> "Instance":
        """An instance of the same model, which from now on holds `tensors`."""
        for slot, tensor in zip(self.slots, tensors, strict=True):
            slot.fill(self.model, tensor)
        user = iter(tensors)
        arguments = pytree.tree_map_only(torch.Tensor, lambda _: next(user), self.arguments)
        return Instance(self.problem, self.model, arguments)

    @contextmanager
    def running(self, device: torch.device | None = None) -> Iterator[None]:
        """What the model is called under."""
        with ExitStack() as stack:
            if self.effects.functional_dropout:
                stack.enter_context(problem_modes.NoDropout())
            if device is not None:
                stack.enter_context(problem_modes.on_device(device))
            stack.enter_context(torch.no_grad())
            stack.enter_context(self.problem.scope.active())
            yield
