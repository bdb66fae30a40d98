"""Chooses what the forward pass saves: the fewest bytes from which the backward pass can work out
the rest with pointwise operators, which its kernels do on the way."""

import math
import operator

import networkx
import torch
from torch import fx

from sce_runtime.dropout import sce_name_of
from sce_torch.training.joint import Joint

_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "convolution_backward", "attention_backward"}
_CHEAP = """
_to_copy arange clone copy full full_like hardswish keeps leaky_relu lift_fresh_copy masked_fill
new_ones new_zeros ones ones_like scalar_tensor tril triu where zeros zeros_like
"""


def is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False) or sce_name_of(node.target) in (
        "_unsafe_view",
        "unsafe_split",
    )


def _is_cheap(node: fx.Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return (
        node.op == "get_attr"
        or is_view(node)
        or is_pointwise
        or sce_name_of(node.target) in _CHEAP.split()
    )


def _viewed(node: fx.Node) -> fx.Node:
    return _viewed(node.args[0]) if is_view(node) else node


def _cost(node: fx.Node) -> float:
    value = node.meta.get("val")
    if node.op == "placeholder":
        return 1
    if is_view(node) or node.op == "get_attr" or not isinstance(value, torch.Tensor):
        return math.inf
    return max(value.numel() * value.itemsize, 2)


def saved_by(joint: Joint, recomputes: bool) -> list[fx.Node]:
    """A product reads its operands from memory. So those are saved too, unless it `recomputes`."""
    forward = joint.forward
    flow = networkx.DiGraph()  # An edge with no capacity cannot be cut.
    flow.add_nodes_from(("forward", "backward"))
    for node in joint.module.graph.nodes:
        if node in forward:
            flow.add_edge(f"{node} in", f"{node} out", capacity=_cost(node))
            if not _is_cheap(node):
                flow.add_edge("forward", f"{node} in")
            elif node.op != "get_attr":
                flow.add_edges_from((f"{each} out", f"{node} in") for each in node.all_input_nodes)
        elif node.op != "output":
            flow.add_edges_from(
                (f"{each} out", "backward") for each in node.all_input_nodes if each in forward
            )
            if sce_name_of(node.target) in _PRODUCTS and not recomputes:
                operands = {_viewed(each) for each in node.all_input_nodes} & forward
                flow.add_edges_from(
                    ("forward", f"{each} in") for each in operands if each.op != "get_attr"
                )
    ends = forward & {*joint.gradients.values()}
    flow.add_edges_from((f"{each} out", "backward") for each in ends)
    _, (before, _) = networkx.minimum_cut(flow, "forward", "backward")
    return [
        node
        for node in joint.module.graph.nodes
        if f"{node} in" in before and f"{node} out" not in before
    ]
