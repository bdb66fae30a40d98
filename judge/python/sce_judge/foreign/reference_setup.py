"""Takes a reference's arguments from a function such as kernel-opt-skill's files have:

def setup(R=8, C=64, seed=42, **kwargs):
    return {"inputs": {"x": x, "y": y, "R": R, "C": C}, "outputs": ["y"]}
"""

import ast
import inspect
import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from sce_judge.foreign.reference_call import (
    UNSIGNED_MASKS,
    Arguments,
    Call,
    Reference,
    Tensor,
    dtype_of,
    run,
    stored_dtype,
)
from sce_judge.foreign.signature import Parameter
from sce_torch.problem import blamed_on
from sce_torch.problem_modes import on_device
from sce_torch.problem_text import ProblemError

_SAMPLE_SIZE = 64

# All that a candidate's setup() may consist of, since it runs outside the sandbox.
_PLAIN_NODES = (
    ast.arguments | ast.arg | ast.Assign | ast.Return | ast.If | ast.Raise | ast.Assert | ast.Expr
    | ast.Constant | ast.Name | ast.Attribute | ast.Call | ast.keyword | ast.Subscript | ast.Dict
    | ast.Tuple | ast.List | ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Compare | ast.IfExp
    | ast.JoinedStr | ast.FormattedValue
    | ast.operator | ast.unaryop | ast.boolop | ast.cmpop | ast.expr_context
)  # fmt: skip
_PLAIN_NAMES = {"torch", "int", "float", "bool", "dict", "min", "max", "ValueError"}
_PLAIN_ATTRIBUTES = {
    *("manual_seed", "rand", "randn", "randint", "zeros", "ones", "empty", "full", "arange"),
    *("rand_like", "randn_like", "zeros_like", "ones_like", "empty_like", "device", "dtype"),
    *("to", "cuda", "contiguous", "view", "reshape", "t", "transpose", "shape", "stride", "get"),
    *(name for name, value in vars(torch).items() if isinstance(value, torch.dtype)),
}


def setup_in(text: str) -> ast.FunctionDef | None:
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in reversed(ast.parse(text).body):
            if isinstance(node, ast.FunctionDef) and node.name == "setup":
                return node
    return None


def only_makes_tensors(setup: ast.FunctionDef) -> bool:
    """Whether it can do nothing but arithmetic and PyTorch's ways of making a tensor."""
    head = list(ast.walk(setup.args))
    body = [node for statement in setup.body for node in ast.walk(statement)]
    local = {node.arg for node in head if isinstance(node, ast.arg)}
    local |= {n.id for n in body if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}

    def is_plain(node: ast.AST, names: set[str]) -> bool:
        if isinstance(node, ast.Attribute):
            return node.attr in _PLAIN_ATTRIBUTES and isinstance(node.ctx, ast.Load)
        return node.id in names if isinstance(node, ast.Name) else isinstance(node, _PLAIN_NODES)

    if setup.returns is not None:
        head += ast.walk(setup.returns)
    return (
        not setup.decorator_list
        and not getattr(setup, "type_params", None)
        and all(is_plain(node, _PLAIN_NAMES) for node in head)
        and all(is_plain(node, _PLAIN_NAMES | local) for node in body)
    )


def setup_call(
    path: str,
    text: str,
    reference: Reference,
    setup: Callable[..., Any],
    parameters: list[Parameter],
    values: dict[str, str],
) -> Call:
    """`parameters` are those of `solve`, if there is one, and `values` those of --set."""
    settings = {name: _setting(name, value) for name, value in values.items()}
    probe = _Probe(path, setup, settings, {parameter.name for parameter in parameters})
    given, listed = probe.arguments, probe.outputs
    tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
    scalars = {name: value for name, value in given.items() if isinstance(value, int | float)}
    for name in settings.keys() - probe.settings.keys():
        scalars[name] = settings[name]  # Only the kernel takes it.
    for name, value in probe.settings.items():
        if name in tensors or not (name in probe.named or name in given or _quotes(text, name)):
            known = ", ".join(dict.fromkeys([*probe.named, *scalars]))
            raise ProblemError(f"{path}: --set {name}: setup() takes {known}")
        if name not in probe.named and scalars.get(name, value) != value:
            raise ProblemError(f"{path}: --set {name}: setup() makes it {scalars[name]} anyway")
    _refuse_odd_layouts(path, tensors, listed)

    shapes = probe.shapes_in(scalars)
    passed = {name: _source(path, name, v) for name, v in given.items() if name not in tensors}
    passed |= {name: name for name in passed if name in scalars}
    keywords = {name: _source(path, name, value) for name, value in probe.settings.items()}
    keywords |= {name: name for name in scalars if shapes and name in given}
    if "seed" in probe.named and "seed" not in keywords:
        keywords["seed"] = "torch.initial_seed() % 2**31"  # Or every draw would be the same.

    def described(name: str) -> Tensor:
        dtype = str(tensors[name].dtype).removeprefix("torch.")
        shape = shapes[name] if shapes else list(map(str, tensors[name].shape))
        draw = f"given[{name!r}]"
        if dtype in UNSIGNED_MASKS:
            draw += f".view(torch.{stored_dtype(dtype)})"
        return Tensor(name, dtype, f"[{', '.join(shape)}]", draw)

    ordered = list(map(described, _in_order_of(path, parameters, tensors, given)))
    sample, flattened = _sample(path, reference, probe, scalars if shapes else {})
    call = ", ".join(f"{name}={value}" for name, value in keywords.items())
    prelude = f'given = setup({call})["inputs"]'
    return Call(ordered, scalars, passed, sample, bool(shapes), prelude, listed, flattened)


class _Probe:
    """Calls setup(), where it can without allocating."""

    def __init__(
        self, path: str, setup: Callable[..., Any], settings: Arguments, of_kernel: set[str]
    ) -> None:
        self._path, self._setup = path, setup
        declared = inspect.signature(setup).parameters.values()
        named = [p for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.named = [parameter.name for parameter in named]
        takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in declared)
        for name in settings.keys() - {*self.named, *of_kernel}:
            if not takes_any:
                raise ProblemError(f"{path}: --set {name}: setup() takes {', '.join(self.named)}")
        for name in {p.name for p in named if p.default is p.empty} - settings.keys():
            raise ProblemError(f"{path}: setup() has no value for `{name}`; add --set {name}=VALUE")
        self.settings = {n: v for n, v in settings.items() if takes_any or n in self.named}
        try:
            self._device = "meta"
            self.arguments, self.outputs = self.call({}, "meta")
        except ProblemError:
            self._device = "cpu"
            self.arguments, self.outputs = self.call({}, "cpu")
        for name in of_kernel - {*self.named, *self.arguments}:
            self.settings.pop(name, None)

    def call(self, changes: Arguments, device: str) -> tuple[Arguments, list[str]]:
        with blamed_on(self._path, "setup()"), on_device(device):
            made = self._setup(**(self.settings | changes))
        if isinstance(made, dict) and isinstance(arguments := made.get("inputs"), dict):
            outputs = made.get("outputs", [])
            tensors = [name for name, each in arguments.items() if isinstance(each, torch.Tensor)]
            named = all(isinstance(name, str) and name.isidentifier() for name in arguments)
            if named and isinstance(outputs, list | tuple) and all(n in tensors for n in outputs):
                return arguments, list(outputs)
        raise ProblemError(
            f'{self._path}: setup() must return {{"inputs": {{NAME: VALUE, ...}}, "outputs": '
            "[NAME, ...]}, where each output is a tensor among the inputs"
        )

    def shapes_in(self, scalars: Arguments) -> dict[str, list[str]]:
        """Each extent as a constant times a product of scalars. Empty unless that holds at other
        values too, and setup() hands on each scalar as it was given."""
        own = {name: value for name, value in scalars.items() if name in self.arguments}
        samples = [self.arguments]
        for name, value in own.items():
            if isinstance(value, bool):
                continue
            before = len(samples)
            for other in (value + 1, value * 2):
                with suppress(ProblemError):
                    samples.append(self.call({name: other}, self._device)[0])
                    if any(samples[-1].get(n) != v for n, v in (own | {name: other}).items()):
                        return {}
            if len(samples) == before:
                return {}
        sizes = [name for name, value in own.items() if type(value) is int and value > 0]
        products = [c for n in range(4) for c in itertools.combinations_with_replacement(sizes, n)]

        def extent(tensor: str, axis: int) -> str:
            for names in products:
                ratios = {
                    sample[tensor].shape[axis] / math.prod(sample[name] for name in names)
                    for sample in samples
                }
                if len(ratios) == 1 and (ratio := ratios.pop()).is_integer():
                    return " * ".join([*[str(int(ratio))] * (ratio != 1), *names]) or "1"
            raise LookupError

        try:
            return {
                name: [extent(name, axis) for axis in range(value.dim())]
                for name, value in self.arguments.items()
                if isinstance(value, torch.Tensor)
            }
        except LookupError:
            return {}


def _setting(name: str, text: str) -> Any:
    if isinstance(dtype := getattr(torch, text.strip().removeprefix("torch."), None), torch.dtype):
        return dtype
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError):
        raise ProblemError(
            f"--set {name}: `{text}` is no Python literal or type; write one like 8 or float16"
        ) from None


def _quotes(text: str, name: str) -> bool:
    return f'"{name}"' in text or f"'{name}'" in text


def _source(path: str, name: str, value: Any) -> str:
    if isinstance(value, torch.dtype | float):
        return str(value) if isinstance(value, torch.dtype) else f"float('{value!r}')"
    with suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    raise ProblemError(
        f"{path}: setup() gives `{name}` as a {type(value).__name__}; give a tensor or a literal"
    )


def _refuse_odd_layouts(path: str, tensors: Arguments, outputs: list[str]) -> None:
    for name in outputs:
        if not tensors[name].is_contiguous():
            raise ProblemError(f"{path}: setup()'s output `{name}` has gaps; make it contiguous")
    for (one, a), (other, b) in itertools.combinations(tensors.items(), 2):
        if a.untyped_storage() is b.untyped_storage():
            raise ProblemError(
                f"{path}: setup()'s `{one}` and `{other}` share memory; give each its own"
            )


def _in_order_of(
    path: str, parameters: list[Parameter], tensors: Arguments, given: Arguments
) -> list[str]:
    """The tensors' names as solve() takes them: by name, or else by position."""
    pointers = [
        p for p in parameters if p.is_pointer and (p.name in tensors or p.name not in given)
    ]
    names = [pointer.name for pointer in pointers]
    if not parameters:
        return list(tensors)
    if len(names) != len(tensors):
        raise ProblemError(
            f"{path}: setup() gives the tensors {', '.join(tensors)}, and solve() takes "
            f"{', '.join(names)}; make them the same"
        )
    free = iter(name for name in tensors if name not in names)
    names = [name if name in tensors else next(free) for name in names]
    for pointer, name in zip(pointers, names, strict=True):
        if pointer.is_typed and f"torch.{dtype_of(path, pointer)}" != str(tensors[name].dtype):
            raise ProblemError(
                f"{path}: setup() makes `{name}` {tensors[name].dtype}, and solve() takes "
                f"{pointer.type}*; make them the same"
            )
    return names


def _sample(
    path: str, reference: Reference, probe: _Probe, scalars: Arguments
) -> tuple[Arguments, list[str]]:
    """Arguments that the reference runs on, and the outputs that it wants flat."""
    sizes = {n: v for n, v in scalars.items() if type(v) is int and n in probe.arguments}
    small = {name: min(value, _SAMPLE_SIZE) for name, value in sizes.items()}
    failures = []
    for changes in [small, {}] if small != sizes else [{}]:
        for flattened in ([], probe.outputs):
            try:
                sample = probe.call(changes, "cpu")[0]
                for name, value in sample.items():
                    if str(getattr(value, "dtype", "")).removeprefix("torch.") in UNSIGNED_MASKS:
                        sample[name] = value.to(torch.int64)
                # Zeros, since setup() may leave them unset.
                sample |= {name: torch.zeros_like(sample[name]) for name in probe.outputs}
                sample |= {name: sample[name].view(-1) for name in flattened}
                with blamed_on(path, "reference()"):
                    run(reference, sample)
                return sample, flattened
            except ProblemError as error:
                failures.append(error)
    raise failures[-2]
