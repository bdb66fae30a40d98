"""Turns a file with `def reference(*, A, B, C, N, **kwargs)` into one in KernelBench's format.

The function writes its outputs in place. A `setup()` gives its arguments. Without one it gets flat
tensors, whose types are those of the signature of `solve`, in a docstring of the file or else in
the candidate. The scalars become global variables of the problem, and the tensors' shapes are
expressions of those.
"""

import ast
import types
from contextlib import suppress
from pathlib import Path

import torch

from sce_judge.foreign import signature
from sce_judge.foreign.reference_call import (
    UNSIGNED_MASKS,
    Call,
    Reference,
    Tensor,
    is_read,
    run,
    same_results,
)
from sce_judge.foreign.reference_flat import flat_call
from sce_judge.foreign.reference_setup import only_makes_tensors, setup_call, setup_in
from sce_judge.foreign.signature import Parameter
from sce_torch.helper import serve
from sce_torch.problem import blamed_on
from sce_torch.problem_scope import Scope
from sce_torch.problem_source import marked_as_copy, read_source
from sce_torch.problem_text import ProblemError

_MODEL = """

import torch

{constants}
SOLVE_OUTPUTS = {positions}
SOLVE_IN_PLACE = {in_place}
SOLVE_RESIZES = {resizes}


class Model(torch.nn.Module):
    def forward(self, {inputs}):
{outputs}
        {function}({arguments})
        return {results},


def get_inputs():
{prelude}    return [{draws}]
"""

# Casts to an unsigned type keep their values in int64 too.
_UNSIGNED = """

class _UnsignedAsLong(torch.overrides.TorchFunctionMode):
    MASKS = {{{masks}}}

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {{}}
        dtypes = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.dtype)]
        if not dtypes or dtypes[0] not in self.MASKS or function is torch.Tensor.view:
            return function(*args, **kwargs)
        args = [torch.int64 if each is dtypes[0] else each for each in args]
        kwargs = {{name: torch.int64 if v is dtypes[0] else v for name, v in kwargs.items()}}
        return function(*args, **kwargs) & self.MASKS[dtypes[0]]


def _reference_on_longs(**arguments):
    with _UnsignedAsLong():
        reference(**arguments)
"""


def as_problem(path: str, candidate: str, values: dict[str, str]) -> str:
    """`values` are those of --set. Raises ProblemError."""
    with Scope(Path(path)).loading():
        return marked_as_copy(_problem_text(path, candidate, values), path)


def _problem_text(path: str, candidate: str, values: dict[str, str]) -> str:
    text = read_source({"file": path}).text
    kernel = read_source({"file": candidate}).text if candidate else ""
    is_python = bool(candidate) and not candidate.lower().endswith(".cu")
    if is_python and list(signature.python_functions(kernel)) == ["run_kernel"]:
        raise ProblemError(
            f"{candidate}: sce calls `solve`; add one that takes the reference's arguments, such "
            "as `def solve(x, out, n): run_kernel(x=x, out=out, n=n)`"
        )
    module = _executed(path, text)
    if not callable(getattr(module, "reference", None)):
        raise ProblemError(f"{path}: defines neither `class Model` nor `def reference`; add one")
    parameters = _solve_parameters(module, candidate, kernel)
    if callable(getattr(module, "setup", None)):
        call = setup_call(path, text, module.reference, module.setup, parameters, values)
        return text + _model(path, module.reference, call, parameters)

    borrowed = setup_in(kernel) if is_python else None
    refusal = None
    if borrowed is not None and only_makes_tensors(borrowed):
        joined = f"{text}\n\nimport torch\n\n\n{ast.unparse(borrowed)}\n"
        try:
            both = _executed(path, joined)
            call = setup_call(path, joined, both.reference, both.setup, parameters, values)
            return joined + _model(path, both.reference, call, parameters)
        except ProblemError as error:  # The reference may be written for flat tensors.
            refusal = error
    if not parameters:
        raise refusal or ProblemError(
            f"{path}: put the signature of `void solve(...)` in its docstring, or add a setup()"
        )
    try:
        call = flat_call(path, module.reference, parameters, values)
    except ProblemError as error:
        raise refusal or error from None
    if borrowed is not None and refusal is None and any("*" in t.shape for t in call.tensors):
        raise ProblemError(
            f"{candidate}:{borrowed.lineno}: this setup() does more than make tensors, so sce does "
            f"not run it outside the sandbox; copy it into {path}"
        )
    return text + _model(path, module.reference, call, parameters)


def _executed(path: str, text: str) -> types.ModuleType:
    module = types.ModuleType("sce_reference")
    module.__file__ = str(Path(path).absolute())
    with blamed_on(path, "running the file"):
        exec(compile(text, path, "exec"), vars(module))
    return module


def _solve_parameters(module: types.ModuleType, candidate: str, kernel: str) -> list[Parameter]:
    """A signature with no `void` may be prose, so the candidate's own comes before it."""
    docstrings = f"{module.__doc__} {module.reference.__doc__}"
    own = signature.find_any_solve(candidate, kernel) or []
    loose = signature.find_documented_solve(docstrings) or []
    if not any(p.is_typed for p in own) and [p.name for p in own] == [p.name for p in loose]:
        own = loose
    return signature.find_solve(docstrings) or own or loose


def _model(path: str, reference: Reference, call: Call, parameters: list[Parameter]) -> str:
    with blamed_on(path, "reference()"):
        written = run(reference, call.sample)
        outputs = [tensor for tensor in call.tensors if tensor.name in written]
        read = [tensor for tensor in outputs if is_read(reference, call.sample, tensor.name)]
    if not outputs or not written.keys() >= set(call.listed_outputs):
        raise ProblemError(f"{path}: reference() must write its results in place, as C.copy_(...)")
    for name in written.keys() & {p.name for p in parameters if p.is_const}:
        raise ProblemError(f"{path}: reference() writes to {name}, which is `const`")
    inputs = [tensor for tensor in call.tensors if tensor not in outputs] + read
    if not inputs:
        raise ProblemError(f"{path}: reference() reads none of its tensors; give it an input")
    unsigned = [tensor for tensor in call.tensors if tensor.dtype in UNSIGNED_MASKS]
    _refuse_other_bits(path, reference, call, unsigned)

    device = f"device={inputs[0].name}.device"
    lines = [
        f"{t.name} = torch.empty({t.shape}, dtype=torch.{t.stored_dtype}, {device})"
        for t in outputs
        if t not in read
    ]
    passed = {tensor.name: tensor.name for tensor in call.tensors}
    for tensor in unsigned:
        wide = passed[tensor.name] = f"{tensor.name}_values"
        lines.append(f"{wide} = {tensor.name}.long() & {UNSIGNED_MASKS[tensor.dtype]}")
    results = [f"{t.name}.copy_({passed[t.name]})" if t in unsigned else t.name for t in outputs]
    passed |= {name: f"{passed[name]}.view(-1)" for name in call.flattened}
    masks = ", ".join(f"torch.{dtype}: {mask}" for dtype, mask in UNSIGNED_MASKS.items())
    return _MODEL.format(
        function="_reference_on_longs" if unsigned else "reference",
        constants="\n".join(f"{name} = {_number(value)}" for name, value in call.scalars.items()),
        positions=[call.tensors.index(tensor) for tensor in outputs],
        resizes=call.resizes,
        in_place={outputs.index(tensor): inputs.index(tensor) for tensor in read},
        inputs=", ".join(tensor.name for tensor in inputs),
        outputs="\n".join(f"        {line}" for line in lines),
        arguments=", ".join(f"{name}={value}" for name, value in (passed | call.passed).items()),
        results=", ".join(results),
        prelude=f"    {call.prelude}\n" if call.prelude else "",
        draws=", ".join(tensor.draw for tensor in inputs),
    ) + (_UNSIGNED.format(masks=masks) if unsigned else "")


def _number(value: float) -> str:
    return repr(value) if repr(value)[-1] not in "fn" else f"float('{value}')"


def _refuse_other_bits(path: str, reference: Reference, call: Call, unsigned: list[Tensor]) -> None:
    """The reference gets unsigned values as int64, for which PyTorch has every operator. That must
    give what the unsigned type itself gives, where PyTorch can run it."""
    if not unsigned:
        return
    generator = torch.Generator().manual_seed(0)

    def narrowed(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        dtypes = {tensor.name: getattr(torch, tensor.dtype) for tensor in unsigned}
        return {name: t.to(dtypes[name]) if name in dtypes else t for name, t in tensors.items()}

    wide = dict(call.sample)
    for tensor in unsigned:
        shape = wide[tensor.name].shape
        bits = torch.randint(-(2**63), 2**63 - 1, shape, generator=generator)
        wide[tensor.name] = bits & UNSIGNED_MASKS[tensor.dtype]
    with suppress(RuntimeError, IndexError, ValueError):
        if same_results(narrowed(run(reference, wide)), run(reference, narrowed(wide))):
            return
        raise ProblemError(
            f"{path}: reference() depends on the bits of `{unsigned[0].name}`, and sce has no "
            f"{unsigned[0].dtype}; declare it as the signed or floating type of that width"
        )


if __name__ == "__main__":
    serve(lambda request: as_problem(request["reference"], request["candidate"], request["values"]))
