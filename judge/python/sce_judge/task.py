"""What the judge knows about a problem without holding any of its data."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.utils import _pytree as pytree

from sce_judge import precision, slicing
from sce_judge.domains import Domain
from sce_judge.trace import MATMULS, STABLE_FORMS, Trace, shape_of, value_of
from sce_torch import problem
from sce_torch.problem_effects import tensors_in
from sce_torch.training.step import Pass

_REDUCING = slicing.REDUCTIONS | (slicing.ALONG - {"flip", "slice", "cat", "gather"})


@dataclass(frozen=True)
class TensorLayout:
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "TensorLayout":
        return cls(tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset())

    @classmethod
    def dense(cls, tensor: torch.Tensor) -> "TensorLayout":
        return cls.of(torch.empty(tensor.shape, dtype=tensor.dtype, device="meta"))

    @property
    def size_bytes(self) -> int:
        """Of its storage, up to its last element."""
        last = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        return (self.offset + last + 1) * self.dtype.itemsize if all(self.shape) else 0

    def view(self, storage: torch.Tensor) -> torch.Tensor:
        return storage.as_strided(self.shape, self.strides, self.offset)


class Task:
    def __init__(self, fields: dict[str, Any]) -> None:
        """`fields` are those of JudgeTask in judge/judge.h."""
        self.name: str = fields["name"]
        self.least_bytes: int = fields["least_bytes"]
        self.frozen_weights: bool = fields.get("frozen_weights", False)
        self.problem = problem.load(fields["source_json"])
        self.compile_mode: str | None = getattr(self.problem.module, "torch_compile_mode", None)
        self.template = self.problem.blank()
        self.training = self.problem if isinstance(self.problem, Pass) else None
        self.slots = self.training.slots if self.training else self.template.slots
        self.trace = Trace(self.template)
        self.inputs = [TensorLayout.of(tensor) for tensor in self.template.tensors]
        self.outputs = [TensorLayout.dense(value_of(node)) for node in self.trace.outputs]
        updated = [self.slots[i].name for i in self.template.effects.appended]
        self.output_names = [
            f"output{i}" for i in range(len(self.outputs) - len(updated))
        ] + updated
        if self.training and self.training.is_backward:
            self.output_names = self.training.gradient_names
        self.notes = ["dropout is switched off"] if self.template.dropout_disabled else []
        self.domains: list[Domain] | None = None  # Known after the first stock draw.

        self.tf32 = precision.CLASSES[fields["precision"]]
        self.has_matmul = self._has_float32(MATMULS)
        self.has_convolution = self._has_float32({"convolution", "convolution_backward"})
        self.limit_is_tf32 = (self.has_matmul and self.tf32.matmul) or (
            self.has_convolution and self.tf32.convolution
        )
        self.longest_reduction = max(
            map(_length, self.trace.calls(_REDUCING.__contains__)), default=1
        )

    @cached_property
    def stable_trace(self) -> Trace | None:
        """The other right answer of a program with ties to break, if it has such an operator."""
        has_ties = any(node.target in STABLE_FORMS for node in self.trace.calls())
        return Trace(self.template, stable=True) if has_ties else None

    def limit(self, dtype: torch.dtype) -> float:
        """Before PyTorch's own error widens it, which is all that a 16-bit type gets."""
        if not dtype.is_floating_point:
            return 0.0
        return precision.TF32_LIMIT if self.limit_is_tf32 else precision.STRICT_LIMIT

    def instantiate(self, device: torch.device, seed: int) -> problem.Instance:
        """The problem's untouched module and inputs."""
        torch.manual_seed(seed)
        return self.with_new_arguments(self.problem.build_model(device), device)

    def with_new_arguments(self, model: torch.nn.Module, device: torch.device) -> problem.Instance:
        """Those that are no tensors stay as they were traced."""
        drawn = iter(tensors_in(self.problem.make_inputs(device)))
        arguments = pytree.tree_map_only(
            torch.Tensor, lambda _: next(drawn), self.template.arguments
        )
        instance = problem.Instance(self.problem, model, arguments)
        instance.effects = self.template.effects
        return instance

    def bind(self, tensors: list[torch.Tensor]) -> problem.Instance:
        """The problem's own module, with `tensors` for its arguments, weights and buffers."""
        # Detached, so that none looks like a view.
        bound = self.problem.blank().hold([tensor.detach() for tensor in tensors])
        bound.effects = self.template.effects
        return bound

    def _has_float32(self, operators: set[str]) -> bool:
        nodes = self.trace.calls(operators.__contains__)
        return any(value_of(node).dtype == torch.float32 for node in nodes)


def _length(node: torch.fx.Node) -> int:
    shape = shape_of(node.args[0])
    if slicing.is_pointwise(node) or not shape:
        return 1
    return max(1, math.prod(shape[dim] for dim in slicing.reduced_dims(node)))
