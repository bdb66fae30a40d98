"""Reads the files of `sce optimize` into the Subject of optimize/subject.h."""

import ast
import math
import re
import tempfile
from pathlib import Path
from typing import Any

from sce_judge.foreign import binding, reference, reference_flat, signature
from sce_judge.foreign.signature import Parameter
from sce_judge.task import Task
from sce_torch.helper import serve
from sce_torch.problem import blamed_on
from sce_torch.problem_source import marked_as_copy, read_source
from sce_torch.problem_text import ProblemError

Json = dict[str, Any]

_MOST_BLANK_ELEMENTS = 1 << 28
_BLANK = """import torch

{constants}


class Model(torch.nn.Module):
    def forward(self, *inputs):
        return {output}


def get_inputs():
    return [{inputs}]
"""


def describe(ref: str, kernel: str, values: dict[str, str]) -> Json:
    """Either path may be empty. Raises ProblemError."""
    kernel_text = read_source({"file": kernel}).text if kernel else ""
    parameters = signature.find_solve(kernel_text) if kernel.lower().endswith(".cu") else None
    if not ref:
        return {"problem": _blank_problem(kernel, parameters or [], values)}
    text = read_source({"file": ref}).text
    if not re.search(r"^class Model\b", text, re.M):
        documented = signature.find_documented_solve(" ".join(_docstrings(ref, text)))
        parameters = parameters if kernel else documented
        text, values = reference.as_problem(ref, kernel, values), {}

    text = marked_as_copy(text, ref)
    assignments = _assignments(ref, text)
    given = {name: values.pop(name) for name in list(values) if name in assignments}
    if not parameters and not kernel and values:
        known = ", ".join(assignments)
        raise ProblemError(f"{ref}: --set {next(iter(values))}: its variables are {known}")
    text = _overridden(text, assignments, {n: _literal(n, value) for n, value in given.items()})
    task = _task_of(ref, text)
    variables = vars(task.problem.module)
    named = [p.name for p in parameters or () if not p.is_pointer]
    if "SOLVE_OUTPUTS" in variables and not parameters:
        named = list(assignments)
    scalars: dict[str, str] = {}
    for name in named if variables.get("SOLVE_RESIZES", True) else ():
        for own in (name, name.upper(), name.lower()):
            if own in assignments and type(variables[own]) in (int, float) and variables[own] > 0:
                scalars.setdefault(name, own)
    marks = {own: f"SCE_SCALAR_{number}_" for number, own in enumerate(scalars.values())}
    return {
        "problem": text,
        "resizable": _overridden(text, _assignments(ref, text), marks),
        "scalars": [[own, variables[own]] for own in scalars.values()],
        "values": values,
        "parameters": _bound(task, kernel or ref, parameters or [], values, list(scalars)),
    }


def _docstrings(path: str, text: str) -> list[str]:
    with blamed_on(path, "reading the file"):
        tree = ast.parse(text, path)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    return [ast.get_docstring(tree) or "", *(ast.get_docstring(f) or "" for f in functions)]


def _literal(name: str, text: str) -> str:
    try:
        return repr(ast.literal_eval(text.strip()))
    except (ValueError, SyntaxError):
        raise ProblemError(
            f"--set {name}: `{text}` is no Python literal; write one like 8"
        ) from None


def _assignments(path: str, text: str) -> dict[str, ast.stmt]:
    """The last statement that assigns each global variable."""
    with blamed_on(path, "reading the file"):
        tree = ast.parse(text, path)
    return {
        node.id: statement
        for statement in tree.body
        if isinstance(statement, ast.Assign | ast.AnnAssign)
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def _overridden(text: str, assignments: dict[str, ast.stmt], values: dict[str, str]) -> str:
    """Sets each where it is assigned, so that what follows from it changes too."""
    lines = text.split("\n")
    for name, value in values.items():
        last = (assignments[name].end_lineno or 1) - 1
        alone = re.fullmatch(rf"{name} *= *[\w.]+", lines[last])
        lines[last] = f"{name} = {value}" if alone else f"{lines[last]}\n{name} = {value}"
    return "\n".join(lines)


def _task_of(path: str, text: str) -> Task:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "problem.py")
        copy.write_text(text, encoding="utf-8")
        fields = {"name": "", "least_bytes": 0, "precision": "torch"}
        try:
            with blamed_on(str(copy), "forward()"):
                return Task(fields | {"source_json": {"file": str(copy)}})
        except ProblemError as error:
            raise ProblemError(str(error).replace(str(copy), path)) from None


def _bound(
    task: Task, path: str, parameters: list[Parameter], values: dict[str, str], scalars: list[str]
) -> list[Json]:
    if not parameters:
        return []
    in_place = getattr(task.problem.module, "SOLVE_IN_PLACE", {})
    arguments = binding.Binder(task, path, values).for_solve(parameters)
    return [
        {
            "name": p.name,
            "type": f"{'const ' * p.is_const}{p.type}{'*' * p.is_pointer}",
            "buffer": {"input": value, "output": len(task.inputs) + value}.get(kind, -1),
            "old_value": in_place.get(value, -1) if kind == "output" else -1,
            "value": repr(value).lower() if kind == "value" else "",
            "scalar": scalars.index(p.name) if p.name in scalars else -1,
        }
        for p, (kind, value) in zip(parameters, arguments, strict=True)
    ]


def _blank_problem(path: str, parameters: list[Parameter], values: dict[str, str]) -> str:
    """Tensors to run a solve() on, which are most likely long enough. It computes nothing."""
    pointers = [parameter for parameter in parameters if parameter.is_pointer]
    writable = [pointer for pointer in pointers if not pointer.is_const]
    if not writable:
        raise ProblemError(f"{path}: add --ref FILE, or a solve() with a pointer that it writes to")
    scalars = reference_flat.scalars_of(path, parameters, values)
    sizes = sorted(value for value in scalars.values() if isinstance(value, int))
    guess = math.prod(sizes if math.prod(sizes) <= _MOST_BLANK_ELEMENTS else sizes[-2:])
    draws = {
        p: reference_flat.draw(
            path, p, str(reference_flat.length_of(p.name, values.get(p.name, str(guess)), scalars))
        )
        for p in pointers
    }
    return _BLANK.format(
        constants="\n".join(f"{name} = {value!r}" for name, value in scalars.items()),
        output=draws.pop(writable[-1]),
        inputs=", ".join(draws.values()),
    )


if __name__ == "__main__":
    serve(lambda request: describe(request["reference"], request["kernel"], request["values"]))
