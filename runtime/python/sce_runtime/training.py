"""The kernels of a forward and a backward pass as one function that autograd can go through."""

import functools
import pathlib
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from sce_runtime.dropout import SceSeededDropout, sce_seeds
from sce_runtime.kernels import SceKernels

SceTensors = list[torch.Tensor]
# PyTorch's own results from the model's tensors, with these masks.
SceAgain = Callable[[SceTensors, SceSeededDropout], SceTensors]


def sce_holding(model: torch.nn.Module, state: dict[str, Any]) -> AbstractContextManager[None]:
    return torch.nn.utils.stateless._reparametrize_module(model, state, tie_weights=True)


def sce_shaped(dense: torch.Tensor, form: Sequence[Sequence[int]]) -> torch.Tensor:
    """Kernels write a tensor in the order of its strides. `form` is a shape and a permutation."""
    shape, order = form
    dense = dense if list(dense.shape) == shape else dense.view(shape)
    return dense if order == sorted(order) else dense.permute(order)


class SceTraining:
    """Stands where SceKernels does. `plan` is that of sce_torch/training/passes.py."""

    def __init__(self, plan: dict[str, Any], forward: SceKernels, backward: SceKernels) -> None:
        self.plan, self.forward, self.backward = plan, forward, backward
        self.parts = [forward, backward]
        self._unwanted = [i for i in range(plan["slots"]) if i not in plan["wanted"]]
        self._idle_seeds: dict[torch.device, SceTensors] = {}

    def use_cubins(self, folder: pathlib.Path) -> None:
        self.forward.use_cubins(folder / "forward")
        self.backward.use_cubins(folder / "backward")

    def unfit(self, device: torch.device) -> str:
        return self.forward.unfit(device) or self.backward.unfit(device)

    def overlap(self, tensors: SceTensors) -> str:
        if not self.plan["written"]:
            return ""
        places = [tensor.untyped_storage().data_ptr() for tensor in tensors]
        written = {places[slot] for slot in self.plan["written"]}
        shares = sum(place in written for place in places) > len(written)
        return "it changes a tensor whose memory another shares" if shares else ""

    def objection(self, tensors: SceTensors) -> str:
        if torch.is_grad_enabled() and any(tensors[i].requires_grad for i in self._unwanted):
            return "it needs a gradient that the kernels do not make"
        is_traced = torch.compiler.is_compiling()
        with torch.no_grad():
            seeds = self.seeds_for(tensors) if is_traced else self._idle_seeds_for(tensors)
            reason = self.forward.objection(tensors + seeds)
        return reason or (
            "" if is_traced else self.overlap(tensors) or self.unfit(tensors[0].device)
        )

    def runner(self, again: Callable[..., SceTensors], model: Any) -> Callable[..., SceTensors]:
        return functools.partial(self._run, functools.partial(again, model))

    def seeds_for(self, tensors: Sequence[torch.Tensor]) -> SceTensors:
        return [sce_seeds(tensors[0].device)] if self.plan["has_dropout"] else []

    def results_of(self, outputs: Sequence[torch.Tensor]) -> SceTensors:
        """What the model returns, and then the new values of what it changes."""
        return [*map(sce_shaped, outputs, self.plan["results"])]

    def remember(self, context: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        plan, known = self.plan, [*inputs, *outputs]
        context.set_materialize_grads(False)
        context.mark_non_differentiable(*[outputs[i] for i in plan["constant_outputs"]])
        written = plan["written"]  # The call overwrites these before the backward pass.
        context.save_for_backward(
            *[known[i].clone() if i in written else known[i] for i in plan["saved"]]
        )

    def backward_inputs(self, context: Any, incoming: Sequence[Any]) -> SceTensors:
        saved = [*context.saved_tensors]
        wanted = self.backward.program.inputs[len(saved) :]
        given = zip((incoming[i] for i in self.plan["differentiable"]), wanted, strict=True)
        return saved + [
            saved[0].new_zeros(like.shape, dtype=like.dtype) if each is None else each.contiguous()
            for each, like in given
        ]

    def run_backward(self, tensors: SceTensors) -> SceTensors:
        """Hooks on saved tensors may give them back with other strides."""
        program = self.backward.program
        if torch._C._is_any_autocast_enabled():
            with torch._C._DisableAutocast():
                return self.run_backward(tensors)
        if self.backward.objection(tensors):
            tensors = [*map(_sce_laid_out_as, tensors, program.inputs)]
        return program.run(tensors)

    def gradients_of(self, outputs: SceTensors) -> list[torch.Tensor | None]:
        gradients: list[torch.Tensor | None] = [None] * self.plan["slots"]
        for output, (slot, form) in zip(outputs, self.plan["gradients"], strict=True):
            gradients[slot] = sce_shaped(output, form)
        return gradients

    def gradients_in_pytorch(self, context: Any, incoming: Sequence[Any]) -> list[Any]:
        """For a backward pass that is itself differentiated."""
        warnings.warn("PyTorch runs this backward pass, since it needs gradients", stacklevel=2)
        plan, slots = self.plan, self.plan["slots"]
        # A view stands for each, since one tensor may have been made from another.
        tensors = [
            t.clone() if i in plan["written"] else t.view_as(t)
            for i, t in enumerate(context.inputs)
        ]
        with torch.autocast(tensors[0].device.type, enabled=False):
            results = context.again(tensors[:slots], SceSeededDropout(tensors[-1]))
        used = [
            i
            for i in plan["differentiable"]
            if incoming[i] is not None and results[i].requires_grad
        ]
        needing = [tensor for tensor in tensors[:slots] if tensor.requires_grad]
        given = [sce_shaped(incoming[i].contiguous(), plan["results"][i]) for i in used]
        found = iter(
            torch.autograd.grad(
                [results[i] for i in used], needing, given, create_graph=True, allow_unused=True
            )
        )
        return [next(found) if tensor.requires_grad else None for tensor in tensors[:slots]]

    def _run(self, again: SceAgain, tensors: SceTensors) -> SceTensors:
        return self.results_of(_SceStep.apply(self, again, *tensors, *self.seeds_for(tensors)))

    def _idle_seeds_for(self, tensors: SceTensors) -> SceTensors:
        """They stand for seeds in a check, which must not move PyTorch's generator."""
        if (device := tensors[0].device) not in self._idle_seeds:
            count = int(self.plan["has_dropout"])
            self._idle_seeds[device] = [torch.zeros(2, dtype=torch.int32, device=device)] * count
        return self._idle_seeds[device]


def _sce_laid_out_as(tensor: torch.Tensor, buffer: Any) -> torch.Tensor:
    if tensor.stride() == tuple(buffer.strides):
        return tensor
    once = [n if step else min(n, 1) for n, step in zip(buffer.shape, buffer.strides, strict=True)]
    copy = tensor.new_empty_strided(buffer.shape, buffer.strides)
    copy.as_strided(once, buffer.strides).copy_(tensor.as_strided(once, tensor.stride()))
    return copy


class _SceStep(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, step: SceTraining, again: SceAgain, *inputs: torch.Tensor) -> Any:
        outputs = step.forward.program.run(inputs)
        step.remember(context, inputs, outputs)
        context.step, context.again, context.inputs = step, again, [*inputs]
        for slot in step.plan["written_and_read"]:
            context.inputs[slot] = inputs[slot].clone()
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *incoming: Any) -> Any:
        step = context.step
        if torch.is_grad_enabled():
            gradients = step.gradients_in_pytorch(context, incoming)
        else:
            gradients = step.gradients_of(
                step.run_backward(step.backward_inputs(context, incoming))
            )
        return None, None, *gradients, *[None] * step.plan["has_dropout"]
