"""Cuts a deep trace into parts that are evaluated one after another."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from torch import fx

from sce_judge.trace import Trace


@dataclass(frozen=True)
class Part:
    """Computes one value from `inputs`. It stands in for a Trace."""

    module: fx.GraphModule
    inputs: list[fx.Node]
    outputs: list[fx.Node]
    nodes: list[fx.Node]

    @classmethod
    def ending_in(cls, node: fx.Node, trace: Trace, known: Container[fx.Node]) -> "Part":
        """It starts from `known` values and the trace's inputs. The first tells it its device."""
        inputs, pending = dict.fromkeys(trace.inputs[:1]), [node]
        nodes: dict[fx.Node, None] = {}
        while pending:
            current = pending.pop()
            if current in known or current.op == "placeholder":
                inputs[current] = None
            elif current not in nodes:
                nodes[current] = None
                pending += current.all_input_nodes
        return cls(trace.module, [*inputs], [node], [*nodes])

    def calls(self) -> list[fx.Node]:
        return self.nodes


def last_uses(parts: Sequence[Part]) -> list[list[fx.Node]]:
    """For each part, the computed values that no later part starts from."""
    last = {node: number for number, part in enumerate(parts) for node in part.outputs}
    last |= {node: number for number, part in enumerate(parts) for node in part.inputs}
    uses: list[list[fx.Node]] = [[] for _ in parts]
    for node, number in last.items():
        if node.op != "placeholder":
            uses[number].append(node)
    return uses
