"""How a `reference` function is called, and what it does to its tensors."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from sce_judge.foreign.signature import Parameter
from sce_torch.problem_modes import on_device
from sce_torch.problem_text import ProblemError

Reference = Callable[..., Any]
Arguments = dict[str, Any]

# For each type of tensor, the C types that point to one.
_C_TYPES = {
    "float32": ["float"],
    "float64": ["double"],
    "float16": ["half", "__half"],
    "bfloat16": ["__nv_bfloat16", "nv_bfloat16"],
    "bool": ["bool"],
    "int8": ["int8_t", "char", "signed char"],
    "int16": ["int16_t", "short"],
    "int32": ["int32_t", "int"],
    "int64": ["int64_t", "long", "long long"],
    "uint8": ["uint8_t", "unsigned char"],
    "uint16": ["uint16_t", "unsigned short"],
    "uint32": ["uint32_t", "unsigned int", "unsigned"],
    "uint64": ["uint64_t", "unsigned long", "unsigned long long", "size_t"],
}
_DTYPES = {c_type: dtype for dtype, c_types in _C_TYPES.items() for c_type in c_types}
# PyTorch has few operators for these, and sce no kernels. A problem holds their bits in the signed
# type of the same width.
UNSIGNED_MASKS = {"uint16": 0xFFFF, "uint32": 0xFFFFFFFF, "uint64": -1}


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str  # As torch names it.
    shape: str  # Python, in the problem's global variables.
    draw: str  # The same, for its value.

    @property
    def stored_dtype(self) -> str:
        return stored_dtype(self.dtype)


@dataclass(frozen=True)
class Call:
    """All that is needed to write a reference down as a problem."""

    tensors: list[Tensor]  # In the order of solve's pointers.
    scalars: Arguments  # The problem's global variables.
    passed: dict[str, str]  # The other arguments of reference(), as Python.
    sample: Arguments  # Arguments that it runs on, and small ones if it allows.
    resizes: bool  # Whether the shapes follow the scalars.
    prelude: str = ""  # A statement that the draws need.
    listed_outputs: list[str] = field(default_factory=list)
    flattened: list[str] = field(default_factory=list)  # It gets these as flat views.


def dtype_of(path: str, pointer: Parameter) -> str:
    try:
        return _DTYPES[pointer.type.removeprefix("std::")]
    except KeyError:
        raise ProblemError(
            f"{path}: {pointer.name} must point to one of {', '.join(_DTYPES)}"
        ) from None


def stored_dtype(dtype: str) -> str:
    return dtype.removeprefix("u") if dtype in UNSIGNED_MASKS else dtype


def run(reference: Reference, arguments: Arguments, device: str = "cpu") -> Arguments:
    """Calls it on copies of the tensors, and returns those that it wrote to."""
    copies = {name: t.clone() for name, t in arguments.items() if isinstance(t, torch.Tensor)}
    with warnings.catch_warnings(action="ignore"), on_device(device):
        reference(**(arguments | copies))
    for name, tensor in copies.items():
        if tensor.numel() != arguments[name].numel():
            raise ValueError(f"{name} has another length than its result")
    return {name: tensor for name, tensor in copies.items() if tensor._version > 0}


def same_results(one: Arguments, other: Arguments, tolerance: float = 0) -> bool:
    """Whatever their shapes."""

    def close(a: torch.Tensor, b: torch.Tensor) -> bool:
        a, b = a.flatten(), b.flatten()
        if not a.is_floating_point():
            return bool(torch.equal(a, b))
        return bool(torch.allclose(a, b, tolerance, tolerance, equal_nan=True))

    return one.keys() == other.keys() and all(close(one[name], other[name]) for name in one)


def is_read(reference: Reference, sample: Arguments, output: str) -> bool:
    """Whether the results depend on what an output held before."""
    fills = [{output: torch.full_like(sample[output], before)} for before in (0, 1)]
    zeros, ones = (run(reference, sample | fill) for fill in fills)
    return not same_results(zeros, ones)
