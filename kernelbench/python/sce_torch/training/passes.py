"""Cuts a joint graph into a forward and a backward pass.

Kernels write row-major. So each tensor that leaves a pass has its dimensions in the order of its
strides, and a *form*, which is a shape and a permutation, turns it back.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from sce_torch.problem_effects import Effects
from sce_torch.training.joint import Joint
from sce_torch.training.saving import saved_by

aten = torch.ops.aten

Form = tuple[list[int], list[int]]

_RESHAPES = (aten.view.default, aten._unsafe_view.default)


def _order_of(node: fx.Node) -> list[int]:
    value = node.meta["val"]
    if value.is_contiguous() or 0 in value.stride():
        return [*range(value.dim())]
    return sorted(range(value.dim()), key=lambda dim: (-value.stride(dim), -value.shape[dim]))


def _form_of(node: fx.Node) -> Form:
    order, shape = _order_of(node), node.meta["val"].shape
    return [shape[dim] for dim in order], sorted(range(len(order)), key=order.__getitem__)


class _Writer:
    """Copies nodes of the joint graph to a graph that runs on any device."""

    def __init__(self, joint: Joint) -> None:
        self.graph, self._joint = fx.Graph(), joint
        self.copies: dict[fx.Node, fx.Node] = {}
        self._device: fx.Node | None = None

    def call(self, function: Any, *arguments: Any) -> fx.Node:
        return self.graph.call_function(function, arguments)

    def dense(self, node: fx.Node, like: fx.Node) -> fx.Node:
        return self.call(aten.contiguous.default, self._permuted(node, _order_of(like)))

    def shaped(self, dense: fx.Node, like: fx.Node) -> fx.Node:
        shape, order = _form_of(like)
        return self._permuted(self.call(aten.reshape.default, dense, shape), order)

    def copy(self, ends: list[fx.Node], then: Callable[[fx.Node], None] = lambda _: None) -> None:
        """All that `ends` need and that has no copy yet."""
        needed, nodes = set(ends), self._joint.module.graph.nodes
        for node in reversed(nodes):
            if node in needed and node not in self.copies:
                needed.update(node.all_input_nodes)
        for node in nodes:
            if node in needed and node not in self.copies:
                self.copies[node] = self._copy_of(node)
                then(node)

    def module(self, outputs: list[fx.Node]) -> fx.GraphModule:
        self.graph.output(outputs)
        return fx.GraphModule(self._joint.module, self.graph)

    def _permuted(self, node: fx.Node, order: list[int]) -> fx.Node:
        """A concatenation is written part by part only if no view lies between it and memory."""
        return node if order == sorted(order) else self.call(aten.permute.default, node, order)

    def _copy_of(self, node: fx.Node) -> fx.Node:
        if self._device is None:
            self._device = self.call(getattr, next(iter(self.graph.nodes)), "device")
        if node.op == "get_attr":
            return self.graph.call_method("to", (self.graph.get_attr(node.target), self._device))

        def argument(value: Any) -> Any:
            if isinstance(value, fx.Node):
                return self.copies[value]
            return self._device if isinstance(value, torch.device) else value

        args, kwargs = fx.node.map_aggregate((node.args, node.kwargs), argument)
        # Another device may give its operand other strides.
        target = aten.reshape.default if node.target in _RESHAPES else node.target
        return self.graph.call_function(target, tuple(args), dict(kwargs))


class Passes:
    """`forward` takes the joint's inputs, and gives its results and then what else it saves.
    `backward` takes what was saved and then the results' gradients, and gives the inputs'.

    `plan` is for sce_runtime/training.py. `saved` counts through forward's inputs and outputs.
    """

    def __init__(
        self, joint: Joint, effects: Effects, wanted: list[int], slots: int, recomputes: bool
    ) -> None:
        self._joint, saved = joint, saved_by(joint, recomputes)
        outputs = [self._unshaped(node) for node in joint.results]
        outputs += [node for node in saved if node.op != "placeholder" and node not in outputs]
        known, self._outputs = joint.inputs + outputs, outputs
        self.forward, self.backward = self._forward(outputs), self._backward(saved)
        read = joint.ancestors(joint.results[: len(effects.views)])
        self.plan: dict[str, Any] = {
            "slots": slots,
            "has_dropout": len(joint.inputs) > slots,
            "wanted": wanted,
            "written": list(effects.written),
            "written_and_read": [slot for slot in effects.written if joint.inputs[slot] in read],
            "results": [list(_form_of(node)) for node in joint.results],
            "differentiable": list(joint.incoming),
            "constant_outputs": [i for i in range(len(outputs)) if i not in joint.incoming],
            "saved": [known.index(node) for node in saved] or [0],
            "gradients": [[slot, list(_form_of(joint.inputs[slot]))] for slot in joint.gradients],
        }

    def blank_outputs(self) -> list[torch.Tensor]:
        """The forward pass's, with no data."""
        return [
            torch.empty(_form_of(node)[0], dtype=node.meta["val"].dtype, device="meta")
            for node in self._outputs
        ]

    @staticmethod
    def _unshaped(node: fx.Node) -> fx.Node:
        """A result that is only reshaped from a saved value is written once."""
        while (
            node.target in _RESHAPES
            and node.args[0].meta["val"].is_contiguous()
            and node.args[0].op != "placeholder"
        ):
            node = node.args[0]
        return node

    def _forward(self, outputs: list[fx.Node]) -> fx.GraphModule:
        writer, written = _Writer(self._joint), {}
        for node in self._joint.inputs:
            writer.copies[node] = writer.graph.placeholder(node.name)

        def store(node: fx.Node) -> None:
            if node in outputs:  # Later operators read it from there, or it would be stored twice.
                written[node] = writer.dense(writer.copies[node], node)
                writer.copies[node] = writer.shaped(written[node], node)

        writer.copy(outputs, store)
        own = [
            written.pop(node, None)
            or writer.call(aten.clone.default, writer.dense(writer.copies[node], node))
            for node in outputs
        ]
        return writer.module(own)

    def _backward(self, saved: list[fx.Node]) -> fx.GraphModule:
        joint, writer = self._joint, _Writer(self._joint)
        saved = saved or joint.inputs[:1]  # The first tensor tells the device.
        given = [
            writer.graph.placeholder(f"given_{node.name}")
            for node in (*saved, *joint.incoming.values())
        ]
        for node, placeholder in zip(saved, given, strict=False):
            is_input = node.op == "placeholder"
            writer.copies[node] = placeholder if is_input else writer.shaped(placeholder, node)
        for (number, node), placeholder in zip(
            joint.incoming.items(), given[len(saved) :], strict=True
        ):
            writer.copies[node] = writer.shaped(placeholder, joint.results[number])
        writer.copy([*joint.gradients.values()])
        pairs = joint.gradients.items()
        return writer.module(
            [writer.dense(writer.copies[node], joint.inputs[slot]) for slot, node in pairs]
        )
