"""PyTorch's own OpInfo samples, through export, lowering and the interpreter, against eager."""

import enum
import json
import math

import torch
from lowering_harness import lower
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from sce_judge.trace import STABLE_FORMS
from sce_torch.export_graph import export_graph
from sce_torch.problem import Problem, ProblemError
from sce_torch.problem_text import Source

DTYPES = (torch.float32, torch.bfloat16, torch.int32)
# Relative to an element, and to the largest element.
TOLERANCES = {torch.float16: (4e-3, 2e-3), torch.bfloat16: (3e-2, 2e-2)}
FLOAT32_TOLERANCE = (1e-4, 1e-5)
MOST_ELEMENTS = 50_000
# Their results are uninitialised or random.
UNDEFINED = ("empty", "dropout", "rand", "resize", "multi_head_attention", "rrelu")

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, *tensors):
        return call(*tensors)

def get_inputs():
    return [tensor.clone() for tensor in tensors]
"""


class Outcome(enum.Enum):
    EQUAL = "equal"
    LEFT_TO_PYTORCH = "left to PyTorch"  # An operator or this form of it has no lowering.
    NOT_EXPORTED = "not exported"
    UNUSABLE = "unusable"  # PyTorch refuses it, or it is random, too large or has no tensor.


class _TiesByPosition(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))  # It may refuse the arguments.
        return STABLE_FORMS[func](*args, **(kwargs or {})) if func in STABLE_FORMS else result


def entries():
    # Importing it freezes the flags of torch.backends, which other tests set.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db

    return [
        (info, dtype)
        for info in op_db
        for dtype in DTYPES
        if info.supports_dtype(dtype, "cpu") and not any(word in info.name for word in UNDEFINED)
    ]


def samples_of(info, dtype):
    torch.manual_seed(0)
    return list(info.sample_inputs("cpu", dtype))


def _problem_of(info, sample):
    leaves, tree = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))

    def call(*tensors):
        given = iter(tensors)
        first, more, named = pytree.tree_unflatten(
            [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves], tree
        )
        return [leaf.clone() for leaf in _tensors_in(info.op(first, *more, **named))]

    problem = Problem(Source(info.name, PROBLEM))
    vars(problem.module).update(call=call, tensors=_tensors_in(leaves))
    return problem


def _tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _wrong(actual, wanted, dtype):
    """The elements of `actual` that are not `wanted`, within the rounding of `dtype`."""
    wanted = wanted.flatten()
    if not dtype.is_floating_point:
        # The interpreter holds integers in float64.
        return (actual != wanted.double()) & (actual.abs() < 2**53)
    actual, wanted = actual.to(dtype).double(), wanted.to(dtype).double()
    relative, of_largest = TOLERANCES.get(dtype, FLOAT32_TOLERANCE)
    largest = wanted.nan_to_num(0, 0, 0).abs().max().item() if wanted.numel() else 0
    return ~torch.isclose(actual, wanted, relative, of_largest * largest + 1e-12, equal_nan=True)


def check_sample(info, sample):
    """Returns the outcome and the operators of the graph. Raises AssertionError on a difference."""
    problem = _problem_of(info, sample)
    tensors = problem.module.tensors
    if any(t.layout != torch.strided or t.numel() > MOST_ELEMENTS for t in tensors):
        return Outcome.UNUSABLE, set()
    if sample.kwargs.get("dropout_p"):
        return Outcome.UNUSABLE, set()
    try:
        with _TiesByPosition():
            expected = problem.module.call(*problem.module.get_inputs())
    except (RuntimeError, TypeError, ValueError, IndexError, AssertionError):
        return Outcome.UNUSABLE, set()
    if not expected or sum(math.prod(t.shape) for t in expected) > MOST_ELEMENTS:
        return Outcome.UNUSABLE, set()
    try:
        graph = export_graph(problem)
    except ProblemError:
        return Outcome.NOT_EXPORTED, set()
    # The interpreter runs only where there is an input.
    lowered = lower(graph, tensors=problem.module.get_inputs() or [torch.zeros(1)])
    if lowered.calls:
        return Outcome.LEFT_TO_PYTORCH, set()
    for i, wanted in enumerate(expected):
        actual = lowered.outputs[i]
        assert actual.numel() == wanted.numel(), f"output {i} has {actual.numel()} elements"
        wrong = _wrong(actual, wanted, wanted.dtype)
        if wrong.any() and wanted.is_floating_point():
            # PyTorch's own rounding errors are not held against the lowering.
            whole = not any(t.is_floating_point() for t in tensors)
            wide = [t.double() if whole or t.is_floating_point() else t.clone() for t in tensors]
            wrong &= _wrong(actual, problem.module.call(*wide)[i], wanted.dtype)
        if not wanted.is_floating_point() and any(
            t["dtype"] == "float32" for t in graph["tensors"]
        ):
            # The interpreter does not round what a transcendental function gives.
            wrong &= actual.float() != wanted.flatten().float()
        assert not wrong.any(), (
            f"output {i} has {actual[wrong][:4].tolist()} for "
            f"{wanted.flatten()[wrong][:4].tolist()}\n{json.dumps(graph['operations'])[:1500]}"
        )
    return Outcome.EQUAL, {operation["op"] for operation in graph["operations"]}
