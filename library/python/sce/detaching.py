"""Writes out what `torch.no_grad()` does inside a captured graph that needs gradients."""

import torch
from torch import fx


def with_detaching_written_out(captured: fx.GraphModule) -> fx.GraphModule:
    """A problem file has no switches for gradients, so work under one takes detached tensors."""
    graph, tracks = fx.Graph(), True
    graph.output(graph.graph_copy(captured.graph, {}))
    for node in [*graph.nodes]:
        if node.target is torch._C._set_grad_enabled:
            tracks = node.args[0]
        elif not tracks and node.op != "output":
            for operand in node.all_input_nodes:
                if getattr(value := operand.meta.get("example_value"), "requires_grad", False):
                    with graph.inserting_before(node):
                        detached = graph.call_method("detach", (operand,))
                    detached.meta.update(operand.meta, example_value=value.detach())
                    node.replace_input_with(operand, detached)
    return fx.GraphModule(captured, graph)
