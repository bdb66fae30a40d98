"""One training step of a problem file, and either of its passes as a problem."""

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import torch

from sce_runtime.dropout import sce_seeds
from sce_torch.problem import Instance, Problem
from sce_torch.problem_effects import tensors_in
from sce_torch.problem_instance import Slot
from sce_torch.problem_modes import Override
from sce_torch.problem_text import Source
from sce_torch.training import joint
from sce_torch.training.passes import Passes

Tensors = list[torch.Tensor]


class WithoutMasks(Override):
    """bernoulli_() writes its tensor, and draws nothing."""

    def call(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        return args[0].zero_() if func is torch.Tensor.bernoulli_ else func(*args, **kwargs)


class Step:
    """Raises ProblemError. `template` is a blank instance of the file itself."""

    def __init__(self, source: Source) -> None:
        self.problem = Problem(source)
        self.template = self.problem.blank()
        # Dropout changes nothing but the result, and would be refused.
        self.quiet = Problem(dataclasses.replace(source, without_dropout=True))
        quiet = self.quiet.blank()
        with WithoutMasks():
            self.template.effects = quiet.effects
        self.wanted = self._wanted()
        with self.problem.blame("forward()"):
            self._joint = joint.trace(self.template, self.wanted)
        self._passes: dict[bool, Passes] = {}

    def passes(self, recomputes: bool) -> Passes:
        if recomputes not in self._passes:
            slots, effects = len(self.template.slots), self.template.effects
            with self.problem.blame("the backward pass"):
                passes = Passes(self._joint, effects, self.wanted, slots, recomputes)
            self._passes[recomputes] = passes
        return self._passes[recomputes]

    def draw(self, device: torch.device | str) -> Instance:
        instance = self.problem.instantiate(device)
        instance.effects = self.template.effects
        return instance

    def learning(self, tensors: Tensors) -> tuple[Instance, Tensors]:
        """The untouched model on copies of these, and its tensors, of which some want gradients."""
        instance = self.problem.blank().hold([tensor.detach().clone() for tensor in tensors])
        instance.effects = self.template.effects
        held = tensors_in(instance.arguments) + instance.current()[instance.user_count :]
        return instance, [tensor.requires_grad_(i in self.wanted) for i, tensor in enumerate(held)]

    def _wanted(self) -> list[int]:
        """What requires gradients. If no argument does, all that are floats are taken to."""
        arguments = tensors_in(self.template.arguments)
        is_said = hasattr(self.problem.module, "_sce_marks_gradients") or any(
            each.requires_grad for each in arguments
        )
        return [
            number
            for number, (slot, tensor) in enumerate(
                zip(self.template.slots, self.template.tensors, strict=True)
            )
            if (
                slot.name in self.problem.trainable
                if slot.kind != "user"
                else arguments[number].requires_grad
                if is_said
                else tensor.is_floating_point() and number not in self.template.effects.mutated
            )
        ]


_step_of = functools.lru_cache(maxsize=2)(Step)


class Pass(Problem):
    """Its Model has no state, and takes the tensors that `Passes` says.

    The backward pass's saved values come from a real forward pass. `slots` tell what each input is.
    """

    def __init__(self, source: Source) -> None:
        assert source.training is not None
        self.is_backward, self.source = source.training.is_backward, source
        self.step = _step_of(
            dataclasses.replace(source, text=source.text.rpartition("\n#")[0], training=None)
        )
        self.passes = self.step.passes(source.training.recomputes)
        self.scope, self.band, self.is_as_written = self.step.problem.scope, None, True
        graph = self.passes.backward if self.is_backward else self.passes.forward

        class Model(torch.nn.Module):
            def forward(self, *tensors: torch.Tensor) -> Any:
                return graph.forward(*tensors)

        self.module = types.ModuleType("sce_pass")
        vars(self.module).update(Model=Model)

    @property
    def slots(self) -> list[Slot]:
        """Only a real forward pass can give a value of the kind "saved"."""
        plan = self.passes.plan
        if not self.is_backward:
            return self.step.template.slots + [Slot("seeds", "saved")] * plan["has_dropout"]
        saved = [Slot(f"saved{number}", "saved") for number in range(len(plan["saved"]))]
        return saved + [Slot(f"the gradient of output{i}", "user") for i in plan["differentiable"]]

    @property
    def gradient_names(self) -> list[str]:
        slots = self.step.template.slots
        return [f"the gradient of {slots[slot].name}" for slot, _ in self.passes.plan["gradients"]]

    def pytorch_step(self, device: torch.device, compiles: bool) -> Callable[[], Callable[[], Any]]:
        """Each call of it does what comes before this pass, and gives the function that is it."""
        instance, held = self.step.learning(self.step.draw(device).tensors)
        model = torch.compile(instance.model, dynamic=False) if compiles else instance.model
        wanted = [held[slot] for slot, _ in self.passes.plan["gradients"]]

        def forward() -> Tensors:
            with self.scope.active(), torch.enable_grad():
                return tensors_in(model(*instance.arguments))

        def before_backward() -> Callable[[], Any]:
            results = [each for each in forward() if each.requires_grad]
            incoming = [*map(torch.randn_like, results)]
            return lambda: [*torch.autograd.grad(results, wanted, incoming)]

        return before_backward if self.is_backward else lambda: forward

    def make_inputs(self, device: torch.device | str) -> list[Any]:
        return self.inputs_for(
            self.with_seeds([t.to(device) for t in self.step.draw(device).tensors])
        )

    def with_seeds(self, tensors: Tensors) -> Tensors:
        return tensors + [
            sce_seeds(tensors[0].device) for _ in range(self.passes.plan["has_dropout"])
        ]

    def inputs_for(self, tensors: Tensors) -> Tensors:
        """From those of the forward pass. The results' gradients are drawn."""
        if not self.is_backward:
            return tensors
        plan = self.passes.plan
        with torch.no_grad():
            outputs = (
                self.passes.blank_outputs()
                if tensors[0].is_meta
                else self.passes.forward.forward(*tensors)
            )
        known = tensors + [each.clone() if each.storage_offset() else each for each in outputs]
        saved = [known[i] for i in plan["saved"]]
        return saved + [torch.randn_like(known[len(tensors) + i]) for i in plan["differentiable"]]
