"""Works out how a candidate file is called on a problem.

The result is plain data for sce_judge.host.loaders. Each argument of a .cu file's function is
("input", slot number), ("output", number) or ("value", value).
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from sce_judge.foreign import signature, solutions
from sce_judge.foreign.signature import Function, Parameter
from sce_judge.task import Task
from sce_torch.problem_text import ProblemError

Argument = tuple[str, Any]

# What kernels commonly call the things that PyTorch's modules name otherwise.
_SYNONYMS = {
    "kernel": "kernel_size",
    "epsilon": "eps",
    "gamma": "weight",
    "beta": "bias",
    "w": "weight",
    "b": "bias",
}
_AXES = {"d": -3, "h": -2, "w": -1}


def bind(task: Task, path: str, text: str, entry: str, values: dict[str, str]) -> dict[str, Any]:
    """`values` are those of --set. Raises ProblemError."""
    if solution := solutions.bind(task, path, text):
        return solution
    binder = Binder(task, path, values)
    in_place = in_place_outputs(task)
    if not path.lower().endswith(".cu"):
        functions = {} if not entry and "ModelNew" in text else signature.python_functions(text)
        only = next(iter(functions)) if len(functions) == 1 else "solve"
        if (name := entry or only) in functions:
            writes = name == "solve" or not signature.returns_a_value(text, name)
            return {"kind": "function", "function": name} | binder.for_python(
                functions[name], writes
            )
        init_inputs = task.problem.init_inputs()
        return {"kind": "module", "class": entry or "ModelNew", "init_inputs": init_inputs}
    parameters = signature.find_solve(text)
    if parameters is not None and entry in ("", "solve"):
        return {
            "kind": "solve",
            "arguments": binder.for_solve(parameters),
            "types": [parameter.type for parameter in parameters],
            "in_place": in_place,
        }
    name, function = _entry(path, text, entry)
    return {
        "kind": "extension",
        "function": name,
        "declaration": None if signature.bound_names(text) else function.declaration,
        "arguments": binder.for_extension(function.parameters),
    }


def in_place_outputs(task: Task) -> dict[int, int]:
    """The outputs of a solve() that start with an argument's value, and that argument's slot."""
    updates, arguments = task.template.effects.updates, range(task.template.user_count)
    return {output: slot for output, slot in enumerate(updates) if slot in arguments}


def _entry(path: str, text: str, entry: str) -> tuple[str, Function]:
    """Its name in Python, and the function."""
    functions = signature.tensor_functions(text)
    by_name = {function.name: function for function in functions}
    bound = {name: by_name[f] for name, f in signature.bound_names(text).items() if f in by_name}
    choices = bound or (
        by_name if entry else {f.name: f for f in signature.uncalled(functions, text)}
    )
    wanted = entry or ("forward" if len(choices) > 1 else next(iter(choices), ""))
    if wanted in choices:
        return wanted, choices[wanted]
    if not functions:
        raise ProblemError(
            f'{path}: has neither `extern "C" void solve(...)` nor a function that returns a '
            "torch::Tensor; add one"
        )
    raise ProblemError(f"{path}: give --entry one of {', '.join(choices or by_name)}")


class Binder:
    def __init__(self, task: Task, path: str, values: dict[str, str]) -> None:
        self._task, self._path, self._values = task, path, values
        self._positional: dict[Parameter, Any] = {}  # forward()'s argument at the same place.

    def for_solve(self, parameters: list[Parameter]) -> list[Argument]:
        """Unless the problem says which, the last pointers that are not const are the outputs."""
        task, in_place = self._task, in_place_outputs(self._task)
        inputs: list[Argument] = [("input", slot) for slot in range(len(task.inputs))]
        outputs: list[Argument] = [("output", number) for number in range(len(task.outputs))]
        pointers = [p for p in parameters if p.is_pointer]
        if (positions := getattr(task.problem.module, "SOLVE_OUTPUTS", None)) is not None:
            inputs = [each for each in inputs if each[1] not in in_place.values()]
            written = [p for position, p in enumerate(pointers) if position in positions]
        else:  # An argument that the problem writes to keeps its place among the inputs.
            for number, slot in in_place.items():
                inputs[slot] = outputs[number]
            outputs = [each for each in outputs if each[1] not in in_place]
            writable = [p for p in pointers if not p.is_const]
            written = writable[max(len(writable) - len(outputs), 0) :]
        read = [p for p in pointers if p not in written]
        if (len(read), len(written)) != (len(inputs), len(outputs)):
            raise ProblemError(
                f"{self._path}: solve() has {len(read)} input and {len(written)} output "
                f"pointers; give it the problem's {len(inputs)} and {len(outputs)}"
            )
        self._refuse_unknown(parameters)
        bound = dict(zip(read + written, inputs + outputs, strict=True))
        return [bound.get(p) or ("value", self._value(p)) for p in parameters]

    def for_python(self, parameters: list[Parameter], writes: bool) -> dict[str, Any]:
        """A function that `writes` its outputs is called as solve() is. Others return theirs."""

        def typed(position: int, parameter: Parameter) -> Parameter:
            if not parameter.is_pointer:
                return parameter
            given = () if writes else self._task.template.arguments[position : position + 1]
            value = next(iter(given), self._global(parameter.name))
            if isinstance(value, int | float):
                return replace(parameter, type=type(value).__name__, is_pointer=False)
            return parameter if writes else replace(parameter, type="optional Tensor")

        parameters = [typed(*each) for each in enumerate(parameters)]
        arguments = self.for_solve(parameters) if writes else self.for_extension(parameters)
        in_place = in_place_outputs(self._task) if writes else {}
        return {"arguments": arguments, "writes": writes, "in_place": in_place}

    def for_extension(self, parameters: list[Parameter]) -> list[Argument]:
        """Tensors are forward()'s arguments in order, then the module's by name or in order."""
        slots = self._task.slots
        self._positional = dict(zip(parameters, self._task.template.arguments, strict=False))
        tensors = [p for p in parameters if p.is_tensor]
        free = list(range(self._task.template.user_count, len(slots)))
        taken = dict(zip(tensors, range(self._task.template.user_count), strict=False))
        for parameter in tensors:
            names = (parameter.name, _SYNONYMS.get(parameter.name))
            match = [i for i in free if slots[i].name.rpartition(".")[2] in names]
            if match and parameter not in taken:
                taken[parameter] = free.pop(free.index(match[0]))
        rest = [parameter for parameter in tensors if parameter not in taken]
        taken.update(zip(rest, free, strict=False))
        self._refuse_unknown(parameters)

        def argument(parameter: Parameter) -> Argument:
            if parameter in taken:
                return "input", taken[parameter]
            if parameter.is_tensor:  # Such as the bias of a layer that has none.
                return "value", None if "optional" in parameter.type else torch.empty(0)
            return "value", self._value(parameter)

        return [argument(parameter) for parameter in parameters]

    def _global(self, name: str) -> Any:
        variables = vars(self._task.problem.module)
        return variables.get("SOLVE_SCALARS", variables).get(name)

    def _refuse_unknown(self, parameters: list[Parameter]) -> None:
        names = [parameter.name for parameter in parameters]
        for name in self._values.keys() - set(names):
            raise ProblemError(f"{self._path}: --set {name}: its parameters are {', '.join(names)}")

    def _value(self, parameter: Parameter) -> Any:
        for value in self._offers(parameter):
            converted = _converted(value, parameter.type)
            if converted is not None:
                return converted
            if parameter.name in self._values:
                raise ProblemError(f"--set {parameter.name}: {value} is no {parameter.type}")
        raise ProblemError(
            f"{self._path}: the problem does not say what `{parameter.type} {parameter.name}` is; "
            f"add --set {parameter.name}=VALUE"
        )

    def _offers(self, parameter: Parameter) -> Iterator[Any]:
        """What the parameter may stand for, the most likely first."""
        name = parameter.name
        if name in self._values:
            yield _literal(self._values[name])
        yield getattr(self._task.problem.module, "SOLVE_SCALARS", {}).get(name)
        stem, _, axis = name.rpartition("_")
        for owner in (*self._task.template.model.modules(), self._task.problem.module):
            for known in (name, _SYNONYMS.get(name, name), name.upper(), name.lower()):
                yield getattr(owner, known, None)
            along = getattr(owner, _SYNONYMS.get(stem, stem), None) if axis in _AXES else None
            if isinstance(along, tuple | list) and len(along) >= -_AXES[axis]:
                along = along[_AXES[axis]]
            yield along
        yield self._positional.get(parameter)
        yield _literal(parameter.default)


def _literal(text: str) -> Any:
    text = re.sub(r"(?<=[\d.])[fFlLuU]+$", "", text.strip()).replace("{", "[").replace("}", "]")
    try:
        return ast.literal_eval(text.title() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text or None


def _converted(value: Any, kind: str) -> Any:
    """None if `value` cannot be one of `kind`."""
    items = list(value) if isinstance(value, tuple | list) else [value]
    if not items or not all(isinstance(item, int | float) for item in items):
        return value if isinstance(value, str) and "string" in kind else None
    if re.search("vector|Array|tuple|pair", kind):
        return items
    if len(set(items)) > 1:
        return None
    if kind in ("float", "double"):
        return float(items[0])
    if kind == "bool":
        return bool(items[0])
    return int(items[0]) if float(items[0]).is_integer() else None
