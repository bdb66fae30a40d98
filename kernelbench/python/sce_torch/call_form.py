"""How each of some problems is called, as the Python code of an exported ModelNew."""

import base64
import dataclasses
import textwrap
import zlib
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from sce_torch import problem, problem_modes
from sce_torch import problem_objects as objects
from sce_torch.call_guards import Guards, literal, names_in_use
from sce_torch.export_formulas import SYMBOLIC
from sce_torch.export_graph import export_graph
from sce_torch.export_symbols import Symbols
from sce_torch.helper import serve
from sce_torch.problem_effects import owner_of, same_view, tensors_in
from sce_torch.problem_fakes import faked
from sce_torch.problem_text import ProblemError, Refusal
from sce_torch.training.step import Pass, WithoutMasks


def call_form(spec: str) -> dict[str, str]:
    """The fields of the export's template model.py.in, or else `error`."""
    try:
        loaded = problem.load(spec)
        with loaded.blame("export"):
            if isinstance(loaded, Pass):
                with WithoutMasks():
                    return _fields(loaded.step.quiet, loaded.passes.plan)
            return _fields(loaded, None)
    except ProblemError as error:
        return {"error": str(error)}


def _fields(loaded: problem.Problem, plan: dict[str, Any] | None) -> dict[str, str]:
    """`plan` is that of its training step, if the kernels are for that."""
    instance = loaded.blank()
    if any(getattr(instance.model, table) for table in objects.HOOK_TABLES):
        raise Refusal("the model hooks its own forward(); move that code into forward()")
    if loaded.band and loaded.band.ranges.are_read_in_forward:
        raise Refusal("it takes its sizes from globals; take them from its arguments")
    instance.effects  # noqa: B018 - found now, since it cannot be on fake tensors.
    symbols = Symbols(instance)
    with faked(symbols.instance.tensors, symbols.shapes) as fakes, problem_modes.on_device("cpu"):
        with (
            _StaysOnDevice(),
            problem_modes.NoDropout(),
            symbols.running(),
            names_in_use() as names,
        ):
            returned, after = symbols.instance.run(fakes)
        writer = _Delivery(symbols, fakes)
        training = writer.call_again() | {"plan": repr(plan)} if plan else {}
        delivery = writer.write(returned, after)
    modes: list[bool | None] = []
    if "training" in names:
        modes = [None] if plan else _faithful_modes(loaded)
    guards = Guards(symbols, names, modes)
    has_init_inputs = hasattr(loaded.module, "get_init_inputs")
    return training | {
        "init_inputs": "get_init_inputs() or []" if has_init_inputs else "[]",
        "guards": textwrap.indent("\n".join(guards.lines), " " * 4),
        "objects": f"[{', '.join(guards.objects)}]",
        "delivery": textwrap.indent("\n".join(delivery), " " * 4),
    }


def _faithful_modes(loaded: problem.Problem) -> list[bool | None]:
    """The values of `training` in which the model does what its exported graph does.

    None stands for the modes that its constructor leaves.
    """
    graph = export_graph(loaded, symbolic=False)
    tuned = graph | {"dropout_disabled": False}
    modes: list[bool | None] = [None] if graph == tuned else []
    for training in (False, True):
        try:
            modes += [training] if export_graph(loaded, training, False) == tuned else []
        except ProblemError:  # Its dropout is on.
            continue
    return modes


class _StaysOnDevice(problem_modes.Override):
    def call(self, func: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        names = [value for value in (*args[1:], *kwargs.values()) if isinstance(value, str)]
        if func is torch.Tensor.cpu or (func is torch.Tensor.to and "cpu" in names):
            raise Refusal("it moves a tensor to the CPU; do that after the call")
        return func(*args, **kwargs)


class _Delivery:
    """Turns the kernels' dense `outputs` into all that the call does to `self` and `tensors`."""

    def __init__(self, symbols: Symbols, fakes: list[torch.Tensor]) -> None:
        self._instance, self._fakes, self._formulas = symbols.instance, fakes, symbols.formulas
        self._sizes = [f"tensors[{len(fakes) + i}]" for i in range(len(symbols.names))]
        self._names = {id(fake): f"tensors[{slot}]" for slot, fake in enumerate(fakes)}

    def call_again(self) -> dict[str, str]:
        """The model's arguments and state, as they are made from `tensors`."""
        instance, user = self._instance, iter(self._fakes)
        arguments = pytree.tree_map_only(torch.Tensor, lambda _: next(user), instance.arguments)
        written = instance.effects.mutated
        state = {
            slot.name: fake
            for number, (slot, fake) in enumerate(zip(instance.slots, self._fakes, strict=True))
            if slot.kind in ("parameter", "buffer")
            or (slot.kind == "constant" and number in written)
        }
        return {"arguments": self._of(arguments), "state": self._of(state)}

    def write(self, returned: Any, after: list[torch.Tensor]) -> list[str]:
        effects, slots = self._instance.effects, self._instance.slots
        writes = [
            (f"tensors[{i}]", f"outputs[{effects.updates.index(i)}]") for i in effects.written
        ]
        lines = [f"{target}.copy_({value})" for target, value in writes]
        if len(writes) > 2:
            lines = [f"sce_write([{', '.join(f'({t}, {value})' for t, value in writes)}])"]
        values = tensors_in(returned) + effects.appended_values(self._fakes, after)
        for value in values:
            if id(value) not in self._names:
                lines += self._define(value, values)
        for slot in effects.rebound:
            lines.append(f"{objects.expression(slots[slot].paths[0])} = {self._of(after[slot])}")
        return [*lines, f"return {self._of(returned)}"]

    def _define(self, value: torch.Tensor, values: list[torch.Tensor]) -> list[str]:
        """Names it, and all that shares its memory."""
        sharing = {id(v): i for i, v in enumerate(values) if owner_of(v, [value]) == 0}
        numbers = [number for key, number in sharing.items() if key not in self._names]
        self._names |= {id(values[number]): f"y{number}" for number in numbers}
        slot = owner_of(value, self._fakes)
        base = self._fakes[slot] if slot >= 0 else value
        if any(values[number].dtype != base.dtype for number in numbers):
            raise Refusal("it returns a view of another type; add clone()")
        if slot >= 0:
            layouts = {n: self._layout(values[n], base.storage_offset()) for n in numbers}
            return [f"y{n} = sce_view(tensors[{slot}], {text})" for n, text in layouts.items()]
        if value.is_contiguous() and all(same_view(values[n], value) for n in numbers):
            first, *others = numbers
            return [f"y{first} = outputs[{first}]", *(f"y{n} = y{first}.detach()" for n in others)]
        start = min(values[number].storage_offset() for number in numbers)
        parts = ", ".join(f"(outputs[{n}], {self._layout(values[n], start)})" for n in numbers)
        return [f"[{', '.join(f'y{n}' for n in numbers)}] = sce_lay_out([{parts}])"]

    def _of(self, value: Any) -> str:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            return self._names[id(value)]
        if isinstance(value, SYMBOLIC):
            return self._formulas.spelled(value, self._sizes)
        if isinstance(value, dict):
            pairs = (f"{literal(key)}: {self._of(item)}" for key, item in value.items())
            text = f"{{{', '.join(pairs)}}}"
            spread = "**" * dataclasses.is_dataclass(value)
            return text if kind is dict else f"{self._class(kind)}({spread}{text})"
        if not isinstance(value, list | tuple):
            return literal(value)
        items = "".join(f"{self._of(item)}, " for item in value)
        if kind in (list, tuple):
            return f"[{items}]" if kind is list else f"({items})"
        return f"{self._class(kind)}({'*' * hasattr(kind, '_make')}[{items}])"

    def _class(self, kind: type) -> str:
        for name, value in vars(self._instance.problem.module).items():
            if value is kind:
                return name
        if kind.__module__ == "torch.return_types":
            return f"torch.return_types.{kind.__name__}"
        if kind.__module__ == self._instance.problem.module.__name__:
            raise Refusal(f"it returns a {kind.__name__}; define that at the top of the file")
        return f"__import__({kind.__module__!r}, fromlist=['_']).{kind.__qualname__}"

    def _layout(self, tensor: torch.Tensor, start: int) -> str:
        parts = [list(tensor.shape), list(tensor.stride()), tensor.storage_offset() - start]
        return ", ".join(map(self._of, parts))


def _answer(request: dict[str, Any]) -> list[dict[str, str]]:
    image = base64.encodebytes(zlib.compress(Path(request["launcher"]).read_bytes(), 9)).decode()
    return [call_form(spec) | {"launcher": image} for spec in request["specs"]]


if __name__ == "__main__":
    serve(_answer)
