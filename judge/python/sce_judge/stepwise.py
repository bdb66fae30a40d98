"""Evaluates a deep trace layer by layer, so that time and memory grow only with the model."""

import functools
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import torch
from torch import fx

from sce_judge.arithmetic import Arithmetic
from sce_judge.evaluator import Evaluator
from sce_judge.kernels import Piece
from sce_judge.parts import Part, last_uses
from sce_judge.trace import CONTRACTIONS, Trace, is_internal, name_of, size_of

_PARTS: WeakKeyDictionary[Trace, list[Part]] = WeakKeyDictionary()


def evaluator_for(
    trace: Trace | Part,
    inputs: Sequence[torch.Tensor],
    arithmetic: Arithmetic,
    slice_elements: int,
) -> "Evaluator | Stepwise":
    if isinstance(trace, Trace) and trace.is_deep:
        return Stepwise(trace, inputs, arithmetic, slice_elements)
    return Evaluator(trace, inputs, arithmetic, slice_elements)


class Stepwise:
    """As Evaluator. One pass serves all outputs, and only the last steps to each are repeated."""

    def __init__(
        self, trace: Trace, inputs: Sequence[torch.Tensor], arithmetic: Arithmetic, elements: int
    ) -> None:
        self._trace, self._inputs = trace, dict(zip(trace.inputs, inputs, strict=True))
        self._arithmetic, self._slice_elements = arithmetic, elements
        if trace not in _PARTS:
            _PARTS[trace] = _parts_of(trace)
        self._parts = _PARTS[trace]
        self._cuts = len(self._parts) - len(trace.outputs)

    def pieces(self, output: int) -> Iterator[Piece]:
        return self._evaluator(self._parts[self._cuts + output], self._last_values).pieces(0)

    def output(self, output: int) -> torch.Tensor:
        return self._evaluator(self._parts[self._cuts + output], self._last_values).output(0)

    @functools.cached_property
    def _last_values(self) -> dict[fx.Node, torch.Tensor]:
        values = dict(self._inputs)
        for part, unneeded in zip(self._parts[: self._cuts], last_uses(self._parts), strict=False):
            values[part.outputs[0]] = self._evaluator(part, values).output(0)
            for node in unneeded:
                del values[node]
        return values

    def _evaluator(self, part: Part, values: dict[fx.Node, torch.Tensor]) -> Evaluator:
        given = [values[node] for node in part.inputs]
        return Evaluator(part, given, self._arithmetic, self._slice_elements)


def _parts_of(trace: Trace) -> list[Part]:
    """One for each value that is kept for a while, then one for each output."""
    known: set[fx.Node] = set()
    parts = []
    for node in (node for node in trace.calls() if _is_kept(node, trace)):
        parts.append(Part.ending_in(node, trace, known))
        known.add(node)
    return parts + [Part.ending_in(node, trace, known) for node in trace.outputs]


def _is_kept(node: fx.Node, trace: Trace) -> bool:
    """Attention's scores are not, so that they exist only in slices."""
    if not isinstance(node.meta.get("val"), torch.Tensor):
        return False
    is_inside = is_internal(node) and all(map(is_internal, node.users))
    if is_inside and size_of(node) > trace.slice_elements:
        return False
    return len(node.users) > 1 or name_of(node) in CONTRACTIONS
