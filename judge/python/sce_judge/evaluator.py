"""Evaluates a traced graph in slices, so that float64 needs little memory beside the inputs."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

from sce_judge import slicing
from sce_judge.arithmetic import Arithmetic
from sce_judge.kernels import Piece
from sce_judge.parts import Part
from sce_judge.trace import SLICE_ELEMENTS, Trace, name_of, operands_of, shape_of, size_of

# How the results of a reduction over slices make the result of the whole.
_COMBINE: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "sum": torch.add,
    "mean": torch.add,
    "prod": torch.mul,
    "amax": torch.maximum,
    "amin": torch.minimum,
}


class Evaluator:
    """Keeps results that are not sliced while they are needed, so it serves one draw."""

    def __init__(
        self,
        trace: Trace | Part,
        inputs: Sequence[torch.Tensor],
        arithmetic: Arithmetic,
        slice_elements: int = SLICE_ELEMENTS,
    ) -> None:
        self._trace, self._arithmetic, self._slice_elements = trace, arithmetic, slice_elements
        self._inputs = dict(zip(trace.inputs, inputs, strict=True))
        self._device = inputs[0].device if inputs else torch.device("cpu")
        self._kept: dict[fx.Node, Any] = {}
        self._computed: set[fx.Node] = set()

    def pieces(self, output: int) -> Iterator[Piece]:
        node = self._trace.outputs[output]
        dim = self._best_dim(node) if size_of(node) > self._slice_elements // 8 else None
        if dim is None:
            yield Piece(self._whole(node))
        else:
            yield from self._pieces_along(node, dim)

    def output(self, output: int) -> torch.Tensor:
        return self._whole(self._trace.outputs[output])

    def _whole(self, node: fx.Node) -> Any:
        if node not in self._kept:
            self._kept[node] = self._compute_whole(node)
            self._computed.add(node)
            for operand in node.all_input_nodes:
                if self._computed.issuperset(operand.users):
                    self._kept.pop(operand, None)
        return self._kept[node]

    def _compute_whole(self, node: fx.Node) -> Any:
        if node in self._inputs:
            return self._arithmetic.take(self._inputs[node])
        if node.op == "get_attr":
            constant = operator.attrgetter(node.target)(self._trace.module)
            return self._arithmetic.take(constant.to(self._device))
        operands = operands_of(node)
        if any(size_of(n) > self._slice_elements for n in (node, *operands)):
            dim = self._best_dim(node)
            if name_of(node) in _COMBINE and (dim is None or self._cost(node, dim)[0] > 0):
                across = self._best_dim(operands[0], slicing.reduced_dims(node))
                if across is not None:
                    return self._reduce_across(node, across)
            if dim is not None:
                return self._assemble(node, dim)
        return self._apply(node, [self._whole(operand) for operand in operands])

    def _assemble(self, node: fx.Node, dim: int) -> Any:
        wholes: list[torch.Tensor] = []
        several = False
        for piece in self._pieces_along(node, dim):
            several = isinstance(piece.values, list | tuple)
            parts = piece.values if several else [piece.values]
            wholes = wholes or [part.new_empty(shape_of(node)) for part in parts]
            for whole, part in zip(wholes, parts, strict=True):
                Piece(part, dim, piece.start).of(whole).copy_(part)
        return wholes if several else wholes[0]

    def _reduce_across(self, node: fx.Node, dim: int) -> torch.Tensor:
        total = None
        for piece in self._pieces_along(node.args[0], dim):
            part = self._apply(node, [piece.values])
            if name_of(node) == "mean":
                part = part * (piece.values.numel() / size_of(node.args[0]))
            total = part if total is None else _COMBINE[name_of(node)](total, part)
        return total

    def _pieces_along(self, node: fx.Node, dim: int) -> Iterator[Piece]:
        extent = shape_of(node)[dim]
        step = max(1, extent * self._slice_elements // self._cost(node, dim)[1])
        for start in range(0, extent, step):
            yield Piece(self._slice(node, dim, start, min(start + step, extent), {}), dim, start)

    def _slice(self, node: fx.Node, dim: int, start: int, stop: int, done: dict[Any, Any]) -> Any:
        key = (node, dim, start, stop)
        if key not in done:
            done[key] = self._compute_slice(node, dim, start, stop, done)
        return done[key]

    def _compute_slice(
        self, node: fx.Node, dim: int, start: int, stop: int, done: dict[Any, Any]
    ) -> Any:
        if node in self._inputs:
            return self._arithmetic.take(self._inputs[node].narrow(dim, start, stop - start))
        sources = self._sources(node, dim)
        if sources is None:
            return self._whole(node).narrow(dim, start, stop - start)
        shape = shape_of(node)
        shape[dim] = stop - start
        if name_of(node) in slicing.RESHAPES:
            operand, source = node.args[0], sources[0]
            assert source is not None
            inner, unit = math.prod(shape[dim + 1 :]), math.prod(shape_of(operand)[source + 1 :])
            first, last = start * inner // unit, -(-stop * inner // unit)
            covering = self._slice(operand, source, first, last, done).flatten(source)
            skipped = start * inner - first * unit
            return covering.narrow(source, skipped, shape[dim] * inner).reshape(shape)
        values = [
            self._whole(operand) if d is None else self._slice(operand, d, start, stop, done)
            for operand, d in zip(operands_of(node), sources, strict=True)
        ]
        return values[0].expand(shape) if name_of(node) == "expand" else self._apply(node, values)

    def _sources(self, node: fx.Node, dim: int) -> slicing.Sources | None:
        if node in self._inputs:
            return None
        known = node.meta.setdefault("sources", {})
        if dim not in known:
            sliceable = node.op == "call_function" and shape_of(node)[dim] > 1
            known[dim] = slicing.sources_of(node, dim) if sliceable else None
            # The results of an operator that stays whole need not be alike.
            is_one_of_several = known[dim] and node.target is operator.getitem
            if is_one_of_several and self._sources(node.args[0], dim) is None:
                known[dim] = None
        return known[dim]

    def _cost(self, node: fx.Node, dim: int) -> tuple[int, int]:
        """The elements of the large tensors that stay whole, and of the largest that is sliced."""
        whole: set[fx.Node] = set()
        seen, pending = set(), [(node, dim)]
        while pending:
            item = current, along = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            sources = self._sources(current, along)
            if sources is None:
                whole |= set() if current in self._inputs else {current}
                continue
            for operand, source in zip(operands_of(current), sources, strict=True):
                if source is None:
                    whole.add(operand)
                else:
                    pending.append((operand, source))
        kept = sum(size for size in map(size_of, whole) if size > self._slice_elements)
        return kept, max(1, *(size_of(n) for n, _ in seen))

    def _best_dim(self, node: fx.Node, among: Sequence[int] | None = None) -> int | None:
        shape = shape_of(node)

        def elements_held(dim: int) -> int:
            kept, largest = self._cost(node, dim)
            # Thicker slices of an outer dimension are better than thin strided ones.
            return kept + max(largest // shape[dim], 4 * self._slice_elements)

        dims = [d for d in (range(len(shape)) if among is None else among) if shape[d] > 1]
        if node not in self._inputs:
            dims = [d for d in dims if self._sources(node, d) is not None]
        return min(sorted(dims), key=elements_held, default=None)

    def _apply(self, node: fx.Node, values: list[Any]) -> Any:
        if node.target is operator.getitem:
            return values[0][node.args[1]]
        if name_of(node) in slicing.RESHAPES and not isinstance(node.args[-1], torch.dtype):
            return values[0].reshape(shape_of(node))  # Its strides may differ from the traced ones.
        return self._arithmetic.apply(node, values, self._device)
