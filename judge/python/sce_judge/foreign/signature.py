"""Reads the host functions that a CUDA or Python file offers, without PyTorch or a compiler."""

import ast
import re
from dataclasses import dataclass

_NOISE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^[ \t]*#(?:\\\n|[^\n])*', re.S | re.M)
_TENSOR = r"(?:(?:torch|at)::)?Tensor"
_RETURNS_TENSORS = rf"(?:std::(?:vector|tuple|pair)\s*<\s*{_TENSOR}[\w\s:,]*>|{_TENSOR})"
_ARGUMENTS = r"\(((?:[^(){};]|\([^()]*\)|\{[^{}]*\})*)\)"
_DEFINITION = re.compile(rf"(?<![\w:])({_RETURNS_TENSORS})\s+(\w+)\s*{_ARGUMENTS}\s*\{{")
_ANY_SOLVE = re.compile(rf"\bsolve\s*{_ARGUMENTS}")
_SOLVE = re.compile(rf"\bvoid\s+solve\s*{_ARGUMENTS}")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # Without const, & and *.
    is_const: bool
    is_pointer: bool
    default: str  # As written; empty if it has none.
    is_typed: bool = True  # Python does not say what a tensor holds.

    @property
    def is_tensor(self) -> bool:
        return "Tensor" in self.type


@dataclass(frozen=True)
class Function:
    name: str
    returns: str
    parameters: list[Parameter]
    declaration: str


def without_noise(text: str) -> str:
    """Blanks comments, strings and preprocessor lines."""
    return _NOISE.sub(" ", text)


def find_solve(text: str) -> list[Parameter] | None:
    """The parameters of `void solve(...)`. The text may be a docstring."""
    found = _SOLVE.search(without_noise(text))
    return _parameters(found[1]) if found else None


def find_documented_solve(text: str) -> list[Parameter] | None:
    """The same for a docstring, where a `solve` whose parameters have C types needs no `void`."""
    if (found := find_solve(text)) is not None:
        return found
    for inside in _ANY_SOLVE.findall(without_noise(text)):
        parameters = _parameters(inside)
        typed = all(re.fullmatch(r"\w+(?:(?: |::)\w+)*", p.type) for p in parameters)
        if typed and any(parameter.is_pointer for parameter in parameters):
            return parameters
    return None


def find_any_solve(path: str, text: str) -> list[Parameter] | None:
    """The same for a .cu or a Python file. Python's tensors are taken for float32."""
    if path.lower().endswith(".cu"):
        return find_solve(text)
    return python_functions(text).get("solve")


def python_functions(text: str) -> dict[str, list[Parameter]]:
    """A file's own functions, of which only those that launch a Triton kernel, if any does."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    defined = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    hosts = [f for f in defined if "triton" not in " ".join(map(ast.unparse, f.decorator_list))]

    def mentions(function: ast.FunctionDef) -> set[str]:
        return {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}

    # A launcher names a kernel; a test or a benchmark names a launcher.
    kernels = {function.name for function in defined if function not in hosts}
    launchers = [f for f in hosts if f.name == "solve" or mentions(f) & kernels]
    return {function.name: _python_parameters(function.args) for function in launchers or hosts}


def returns_a_value(text: str, name: str) -> bool:
    """Of one of `python_functions(text)`."""
    defined = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    function = next(node for node in reversed(defined) if node.name == name)
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))


def _python_parameters(arguments: ast.arguments) -> list[Parameter]:
    defaults = [""] * (len(arguments.args) - len(arguments.defaults))
    defaults += map(ast.unparse, arguments.defaults)
    parameters = []
    for argument, default in zip(arguments.args, defaults, strict=True):
        kind = ast.unparse(argument.annotation) if argument.annotation else ""
        if not kind and re.fullmatch(r"-?\.?\d.*|True|False", default):
            kind = "int" if default.isdigit() else "bool" if default.isalpha() else "float"
        is_scalar = kind in ("int", "float", "bool")
        kind = kind if is_scalar else "float"
        parameters.append(Parameter(argument.arg, kind, False, not is_scalar, default, False))
    return parameters


def tensor_functions(text: str) -> list[Function]:
    """Those that return tensors."""
    return [
        Function(name, returns, _parameters(inside), f"{returns} {name}({inside});")
        for returns, name, inside in _DEFINITION.findall(without_noise(text))
    ]


def uncalled(functions: list[Function], text: str) -> list[Function]:
    """Those that no other function of the file calls."""
    code = without_noise(text)

    def is_called(function: Function) -> bool:
        mentions = re.findall(rf"({_RETURNS_TENSORS}\s+)?\b{function.name}\s*[(<]", code)
        return not all(mentions)

    return [function for function in functions if not is_called(function)]


def bound_names(text: str) -> dict[str, str]:
    """For a file with a PYBIND11_MODULE, the C++ function behind each Python name."""
    code = _NOISE.sub(lambda found: found[0] if found[0][0] == '"' else " ", text)
    module = code.partition("PYBIND11_MODULE")[2]
    return dict(re.findall(r'\.def\(\s*"(\w+)"\s*,\s*&?\s*(?:\w+::)*(\w+)', module))


def _parameters(inside: str) -> list[Parameter]:
    pieces, depth = [""], 0
    for letter in inside:
        depth += (letter in "(<{") - (letter in ")>}")
        if letter == "," and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += letter
    return [_parameter(piece) for piece in pieces if piece.strip() not in ("", "void")]


def _parameter(text: str) -> Parameter:
    declared, _, default = text.partition("=")
    is_const = re.search(r"\bconst\b", declared.partition("*")[0]) is not None
    plain = re.sub(r"\b(?:const|__restrict__|__restrict)\b|[&*]|\[\s*\]", " ", declared)
    plain = re.sub(r">(?=\w)", "> ", plain)
    *kind, name = plain.split() or [""]
    is_pointer = "*" in declared or "[" in declared
    return Parameter(name, " ".join(kind), is_const, is_pointer, default.strip())
