"""Finds the inputs of which a graph only overwrites a part, such as one row of a cache.

Functionalization spells such a write as a copy of the whole tensor. Where nothing reads the old
values, it becomes one operator, `sce.overwrite`, whose kernel writes just that part in place.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten

_SCATTERS = {
    aten.select_scatter.default: aten.select.int,
    aten.slice_scatter.default: aten.slice.Tensor,
}
_VIEWS = {aten.clone.default, aten.alias.default, *_SCATTERS.values()}
# These take only the shape and type of their first operand.
_IGNORING = {
    aten.copy.default,
    aten.fill.Scalar,
    aten.fill.Tensor,
    aten.zeros_like.default,
    aten.zero.default,
}


def overwrite(**_: Any) -> None:
    """Stands in the graph for `self`, with `source` in the view of this size, stride and
    storage_offset. With an `index`, it goes to those positions along `dim` of the view."""


def mark_overwrites(graph: fx.Graph, updates: Sequence[int], written: Sequence[int]) -> None:
    """`updates` and `written` are those of the model's Effects."""
    inputs, outputs = graph.find_nodes(op="placeholder"), list(graph.output_node().args[0])
    for slot in written:
        base, node = inputs[slot], outputs[updates.index(slot)]
        value = base.meta["val"]
        if not value.is_contiguous() or value.storage_offset():
            continue
        whole = torch.empty(value.shape, device="meta")
        found = _part_written(node, base, whole, whole)
        if (
            found is None
            or outputs.count(node) > 1
            or found["source"].meta["val"].numel() in (0, whole.numel())
        ):
            continue
        operands = [each for each in found.values() if isinstance(each, fx.Node)]
        if not _reads(base, [*outputs, *operands], apart_from=node):
            node.target, node.args, node.kwargs = overwrite, (), {"self": base} | found
    graph.eliminate_dead_code()


def _view(node: Any, base: fx.Node, whole: torch.Tensor) -> Any:
    """Its layout in `base`, as a tensor without data. None if it is no plain view of that."""
    if node is base:
        return whole
    if node.target not in _VIEWS or (inner := _view(node.args[0], base, whole)) is None:
        return None
    return inner if len(node.args) == 1 else node.target(inner, *_values(node.args[1:]))


def _values(arguments: Any) -> Any:
    """A node among them is a size that varies."""
    return fx.node.map_arg(arguments, lambda node: node.meta["val"])


def _part_written(
    node: fx.Node, base: fx.Node, whole: torch.Tensor, window: torch.Tensor
) -> dict[str, Any] | None:
    """The arguments of `overwrite`, given that `node` is the new value of `window`."""
    place = {
        "size": list(window.shape),
        "stride": list(window.stride()),
        "storage_offset": window.storage_offset(),
    }
    into = (
        _view(node.args[0], base, whole)
        if node.all_input_nodes and node.args[0] in node.all_input_nodes
        else None
    )
    keeps_rest = into is not None and [
        list(into.shape),
        list(into.stride()),
        into.storage_offset(),
    ] == [*place.values()]
    if keeps_rest and node.target in _SCATTERS:
        inner = _SCATTERS[node.target](window, *_values(node.args[2:]))
        return _part_written(node.args[1], base, whole, inner)
    if keeps_rest and (indexed := _indexed(node, window)):
        return {"source": indexed.pop("source"), **place, **indexed}
    return {"source": node, **place} if window is not whole else None


def _indexed(node: fx.Node, window: torch.Tensor) -> dict[str, Any] | None:
    """For a write at the positions that one list of integers gives."""
    if node.target is aten.index_copy.default:
        _, dim, index, source = node.args
    elif node.target is aten.index_put.default and not any(node.args[3:]):
        _, (*before, index), source = node.args[:3]
        dim = len(before)
        if any(before) or index is None:
            return None
    else:
        return None
    positions, values = index.meta["val"], source.meta["val"]
    if positions.dim() != 1 or positions.itemsize == 1 or window.dim() == 0:
        return None
    dim %= window.dim()
    if list(values.shape) != [*window.shape[:dim], *positions.shape, *window.shape[dim + 1 :]]:
        return None
    wraps = node.target is aten.index_put.default
    return {"source": source, "index": index, "dim": dim, "wraps": wraps}


def _reads(base: fx.Node, results: list[fx.Node], apart_from: fx.Node) -> bool:
    pending, seen = list(results), {apart_from}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if isinstance(node.meta.get("val"), torch.SymInt):  # It takes only a shape.
                continue
            operands = (node.args[node.target in _IGNORING :], node.kwargs)
            fx.node.map_arg(operands, pending.append)
    return base in seen
