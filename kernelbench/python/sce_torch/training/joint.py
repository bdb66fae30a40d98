"""Has AOTAutograd trace a problem's forward and backward pass as one graph."""

from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._functorch.aot_autograd import aot_function
from torch.utils import _pytree as pytree

from sce_torch import problem_modes
from sce_torch.problem_effects import tensors_in
from sce_torch.problem_fakes import faked
from sce_torch.problem_instance import Instance
from sce_torch.problem_text import Refusal
from sce_torch.training.forms import TrainingForms

_NORMS = {"batch_norm": torch.batch_norm, "instance_norm": torch.instance_norm}


@dataclass(frozen=True)
class Joint:
    module: fx.GraphModule
    inputs: list[fx.Node]  # The problem's, and then the seeds if it has dropout.
    results: list[fx.Node]  # As `Instance.call` gives them.
    incoming: dict[int, fx.Node]  # By the number of a result that has a gradient.
    gradients: dict[int, fx.Node]  # By the number of an input.
    forward: set[fx.Node]  # What ran before the backward pass began.

    def ancestors(self, ends: list[fx.Node]) -> set[fx.Node]:
        """They are among them."""
        found = set(ends)
        for node in reversed(self.module.graph.nodes):
            if node in found:
                found.update(node.all_input_nodes)
        return found


class _Traced(BaseException):
    """Ends AOTAutograd's work once it has the graph."""


def trace(instance: Instance, wanted: list[int]) -> Joint:
    """`wanted` are the slots that get gradients. Raises Refusal."""
    joint, fused_logits = _trace(instance, wanted, fuses_losses=True)
    sizes = [
        getattr(node.meta.get("val"), "numel", int)() for node in joint.ancestors(joint.results)
    ]
    if set(fused_logits) & set(sizes):  # It needs all the logits anyway, as when it returns them.
        joint, _ = _trace(instance, wanted, fuses_losses=False)
    for node in joint.module.graph.nodes:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            raise Refusal(f"it draws with {node.target}; use dropout, bernoulli_(p) or torch.rand")
    if not joint.gradients:
        raise Refusal("no result of forward() depends on a tensor that requires gradients")
    return joint


def _trace(instance: Instance, wanted: list[int], fuses_losses: bool) -> tuple[Joint, list[int]]:
    effects, forms = instance.effects, []
    needs_gradient: list[int] = []
    if set(effects.mutated) & set(wanted):
        raise Refusal("it changes a tensor that requires gradients; change a copy of it")

    def step(*tensors: torch.Tensor) -> list[torch.Tensor]:
        *given, seeds = tensors
        copies = [t.clone() if i in effects.written else t for i, t in enumerate(given)]
        forms.append(TrainingForms(seeds, fuses_losses))
        with problem_modes.on_device("cpu"), forms[-1]:
            returned, after = instance.run(copies)
        results = tensors_in(returned) + effects.appended_values(copies, after)
        if any(
            t.requires_grad for t, slot in zip(results, effects.updates, strict=True) if slot >= 0
        ):
            raise Refusal("it keeps a value that has a gradient; detach() that")
        needs_gradient[:] = [number for number, each in enumerate(results) if each.requires_grad]
        return [each.clone() for each in results]  # AOTAutograd would set views apart.

    def stop(module: fx.GraphModule, *_: Any, **__: Any) -> None:
        raise _Traced(module)

    with (
        faked(instance.tensors) as fakes,
        mock.patch.multiple(torch, **_NORMS),
        torch.enable_grad(),
    ):
        given = [each.requires_grad_(slot in wanted) for slot, each in enumerate(fakes)]
        try:
            aot_function(step, stop, partition_fn=stop)(*given, torch.empty(2, dtype=torch.int32))
        except _Traced as traced:
            module = traced.args[0]
    module.graph.eliminate_dead_code()
    inputs = module.graph.find_nodes(op="placeholder")
    outputs = pytree.tree_leaves(module.graph.output_node().args, lambda each: each is None)
    count = len(effects.updates)
    joint = Joint(
        module,
        inputs[: len(fakes) + bool(forms[-1].streams)],
        [node.args[0] for node in outputs[:count]],
        dict(zip(needs_gradient, inputs[len(fakes) + 1 :], strict=True)),
        {slot: node for slot, node in enumerate(outputs[count:]) if node is not None},
        {node for node in module.graph.nodes if node < max(outputs[:count])}
        - {*inputs[len(fakes) + 1 :]},
    )
    return joint, forms[-1].fused_logits
