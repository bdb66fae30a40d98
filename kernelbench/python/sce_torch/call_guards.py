"""Writes the checks by which an exported ModelNew notices that it is no longer what was tuned.

They are straight-line Python, which is quick, and which torch.compile can trace and guard in turn.
"""

import ast
import math
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from sce_torch import problem_objects as objects
from sce_torch.export_formulas import SYMBOLIC
from sce_torch.export_symbols import Symbols
from sce_torch.problem_text import Refusal

_OTHER_ARGUMENTS = "the arguments are not positional and like those of get_inputs()"
_OTHER_MODE = "the kernels do not compute what the model does in this mode"


@contextmanager
def names_in_use() -> Iterator[set[str]]:
    """Collects the attributes and globals that are named by the functions that run."""
    names: set[str] = set()

    def note(frame: types.FrameType, event: str, _: Any) -> None:
        module = frame.f_globals.get("__name__", "")
        library = module.partition(".")[0] in ("torch", "sce_torch", *sys.stdlib_module_names)
        if event == "call" and (not library or module.startswith("torch.nn")):
            names.update(frame.f_code.co_names)
            names.update(text for text in frame.f_code.co_consts if isinstance(text, str))

    outer = sys.getprofile()
    sys.setprofile(note)
    try:
        yield names
    finally:
        sys.setprofile(outer)


def literal(value: Any) -> str:
    """Raises Refusal."""
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, torch.dtype) or _is_literal(value):
        return repr(value)
    raise Refusal(f"a {type(value).__name__} among its arguments or results cannot be written")


def _is_literal(value: Any) -> bool:
    with suppress(ValueError, SyntaxError):
        return objects.is_data(value) and bool(ast.literal_eval(repr(value)) == value)
    return False


class Guards:
    """`lines` is the body of a function of `self`, `args` and `objects`. It returns why PyTorch
    must run the call, or else the graph's inputs, followed by the sizes that vary. `objects` lists
    what only identity can tell."""

    def __init__(self, symbols: Symbols, names: set[str], modes: list[bool | None]) -> None:
        instance = symbols.instance
        self.lines: list[str] = []
        self.objects: list[str] = []
        self._names = names
        self._variables: dict[objects.Path, str] = {}
        self._tensors: dict[int, str] = {}
        self._modules: list[tuple[torch.nn.Module, str]] = []
        # The instance's own model may have had its dropout switched off.
        model = instance.problem.build_model("meta")
        roots: dict[str, Any] = instance.roots() | {
            "self": model,
            "args": tuple(instance.arguments),
        }
        for name in symbols.names:
            del roots["globals()"][name]
        arguments: list[str] = []
        varying: list[tuple[Any, str]] = []  # Each with the text that gives it.
        numbers: list[tuple[Any, str]] = []  # Those of them that are arguments, and no shapes.
        entered: dict[int, str] = {}
        for path, value in objects.walk(roots):
            if (text := self._expression(roots, path)) is None:
                continue
            if path[0].key == "args" and isinstance(value, torch.Tensor):
                self._require(f"isinstance({text}, torch.Tensor)", path)
                arguments.append(text)
                varying += [(size, f"{text}.shape[{dim}]") for dim, size in enumerate(value.shape)]
            elif isinstance(value, SYMBOLIC):
                self._require(f"isinstance({text}, {value.node.pytype.__name__})", path)
                varying.append((value, text))
                numbers.append((value, text))
            elif id(value) in entered:
                self._require(f"{text} is {entered[id(value)]}", path)
            else:
                self._check(path, text, value)
                if path in self._variables and not isinstance(value, tuple) and len(path) > 1:
                    entered[id(value)] = self._variables[path]
        self._check_modes(model, modes)
        state = [
            self._expression(roots, slot.paths[0]) or objects.expression(slot.paths[0])
            for slot in instance.slots[instance.user_count :]
        ]
        sizes = [f"size{number}" for number in range(len(symbols.names))]
        self.lines += map("{} = {}".format, sizes, symbols.recovered(varying))
        for value, text in numbers:
            same = f"{text} == {symbols.formulas.spelled(value, sizes)}"
            self.lines.append(f"if not {same}: return {_OTHER_ARGUMENTS!r}")
        self.lines.append(f"return [{', '.join(arguments + state + sizes)}]")

    def _expression(self, roots: objects.Roots, path: objects.Path) -> str | None:
        """None for what forward() does not look at."""
        if len(path) == 1:
            return str(path[0].key)
        if (variable := self._variables.get(path[:-1])) is None:
            return None
        owner, step = objects.get(roots, path[:-1]), path[-1]
        if variable == "globals()" or (step.is_attribute and not objects.own_classes(owner)):
            tables = (*objects.MODULE_TABLES, *objects.HOOK_TABLES)
            if step.key not in self._names and step.key not in tables:
                return None
        if not isinstance(owner, torch.nn.Module) or step.key not in vars(owner):
            return f"{variable}{step}"
        is_own_hook = len(path) == 2 and step.key in objects.HOOK_TABLES  # __call__ runs those.
        return None if is_own_hook or step.key == "training" else f"{variable}d[{step.key!r}]"

    def _check(self, path: objects.Path, text: str, value: Any) -> None:
        inside = objects.members(value)
        if text == "globals()":
            self._variables[path] = text
        elif path[-1].key in objects.HOOK_TABLES:
            hooks = f"[*{objects.expression(path)}.values()]"
            self._require(f"{hooks} == {self._kept(hooks)}" if value else f"not {text}", path)
        elif isinstance(value, torch.Tensor) and path[0].key == "self":
            first = self._tensors.setdefault(id(value), text)
            if first != text:  # The kernels read tied weights once.
                self._require(f"{text} is {first}", path)
        elif objects.is_data(value):
            self._check_data(path, text, value)
        elif inside is not None:
            self._enter(path, text, value, len(inside))
        elif path[0].key == "args":
            literal(value)
        elif not isinstance(value, types.ModuleType | type):
            self._require(f"{text} is {self._kept(objects.expression(path))}", path)

    def _check_data(self, path: objects.Path, text: str, value: Any) -> None:
        if isinstance(value, torch.device) or value in ("cpu", "cuda"):
            return  # Devices that a problem names are ignored.
        if value is None or isinstance(value, bool | torch.dtype):
            self._require(f"{text} is {value}", path)
        elif isinstance(value, list | tuple) and path[0].key == "args":
            self._require(f"[*{text}] == [{', '.join(map(literal, value))}]", path)
        elif _is_literal(value):
            self._require(f"type({text}) is {type(value).__name__} and {text} == {value!r}", path)
        else:
            self._require(f"repr({text}) == {repr(value)!r}", path)

    def _enter(self, path: objects.Path, text: str, value: Any, count: int) -> None:
        if count == 0 and path[-1].key in objects.MODULE_TABLES:
            if path[-1].key == "_modules":
                self._require(f"not {text}", path)
            return
        variable = self._variables[path] = f"v{len(self._variables)}"
        self.lines.append(f"{variable} = {text}")
        if isinstance(value, dict):
            if path[-1].key not in ("_parameters", "_buffers"):
                self._require(f"[*{variable}] == [{', '.join(map(literal, value))}]", path)
        elif isinstance(value, list | tuple):
            is_sequence = f"isinstance({variable}, (list, tuple))"
            self._require(f"{is_sequence} and len({variable}) == {count}", path)
        elif len(path) == 1:
            self._require(f"type({variable}) is ModelNew", path)
        elif path[0].key == "args":
            self._require(f"type({variable}).__name__ == {type(value).__name__!r}", path)
        else:
            kind = self._kept(f"type({objects.expression(path)})")
            self._require(f"type({variable}) is {kind}", path)
        if isinstance(value, torch.nn.Module):
            self._modules.append((value, variable))
            self.lines.append(f"{variable}d = {variable}.__dict__")
            methods = {name for kind in objects.own_classes(value) for name in vars(kind)}
            for name in sorted((methods & self._names | {"forward"}) - vars(value).keys()):
                if callable(getattr(value, name, None)) and not name.startswith("__"):
                    method = (*path, objects.Step(name, is_attribute=True))
                    self._require(f"{name!r} not in {variable}d", method)

    def _check_modes(self, model: torch.nn.Module, modes: list[bool | None]) -> None:
        if "training" not in self._names:
            return
        as_built = [module.training for module, _ in self._modules]
        allowed = [as_built] if None in modes else []
        for mode in modes:
            if mode is not None:  # A model's own train() may leave some layers as they are.
                model.train(mode)
                allowed.append([module.training for module, _ in self._modules])
        now = ", ".join(f"{variable}d['training']" for _, variable in self._modules)
        self.lines.append(f"if [{now}] not in {allowed}: return {_OTHER_MODE!r}")

    def _kept(self, text: str) -> str:
        self.objects.append(text)
        return f"objects[{len(self.objects) - 1}]"

    def _require(self, condition: str, path: objects.Path) -> None:
        name = objects.dotted_name(path) or "the model"
        reason = _OTHER_ARGUMENTS if path[0].key == "args" else f"{name} is not as it was tuned"
        self.lines.append(f"if not ({condition}): return {reason!r}")
