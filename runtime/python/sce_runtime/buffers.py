"""A program's buffers, and where each lies in a call."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from sce_runtime.fallback import SceView, sce_view_in
from sce_runtime.formulas import SceSizes
from sce_runtime.launcher import ScePlace


class SceBuffer:
    """Without `sizes`, a number that varies is the negative one that stands for its formula."""

    def __init__(self, fields: dict[str, Any], sizes: SceSizes | None = None) -> None:
        def number(field: Any) -> int:
            return int(field) if sizes is None else sizes.value(int(field))

        self._fields = fields
        self.name, self.role = fields["name"], fields["role"]
        self.dtype, self.elements = getattr(torch, fields["type"]), number(fields["elements"])
        self.size_bytes = number(fields.get("size_bytes", self.elements * self.dtype.itemsize))
        self.arena_offset_bytes = int(fields["arena_offset_bytes"])
        self.overwrites: int | None = fields.get("overwrites")
        self.frozen: bool = fields.get("frozen", False)
        tensor = fields.get("tensor", {})
        self.shape = tuple(map(number, tensor.get("shape", ())))
        self.strides = tuple(map(number, tensor.get("strides", ())))
        self.offset, self.is_changed = int(tensor.get("offset", 0)), tensor.get("is_changed", False)
        self._varies = sizes is None and min((0, *self.shape, *self.strides)) < 0

    def at(self, sizes: SceSizes) -> "SceBuffer":
        """Of an input or an output."""
        return SceBuffer(self._fields, sizes) if self._varies else self


class SceLayout:
    """The bases of a call are its inputs, its outputs, the arena, the prepared buffers' arena, a
    tensor for each buffer that PyTorch returns, and then the value of each formula."""

    def __init__(self, buffers: Sequence[SceBuffer], formulas: int) -> None:
        self.buffers, self.formulas = buffers, formulas
        self.places: list[ScePlace] = []
        arena = sum(buffer.role in ("input", "output") for buffer in buffers)
        self.tensors = arena + 2 + sum(buffer.role == "returned" for buffer in buffers)
        returned = itertools.count(arena + 2)
        for number, buffer in enumerate(buffers):
            if number < arena:
                self.places.append((number, -buffer.offset * buffer.dtype.itemsize, -1))
            elif buffer.role == "returned":
                self.places.append((next(returned), 0, -1))
            else:
                formula, offset_bytes, _ = self.number(buffer.arena_offset_bytes)
                self.places.append((arena + (buffer.role == "prepared"), offset_bytes, formula))

    def number(self, field: int | str) -> ScePlace:
        value = int(field)
        return (self.tensors - 1 - value, 0, -1) if value < 0 and self.formulas else (-1, value, -1)

    def tensor(self, bases: Sequence[torch.Tensor], sizes: SceSizes, view: SceView) -> torch.Tensor:
        dtype = self.buffers[view["buffer"]].dtype
        base, offset_bytes, formula = self.places[view["buffer"]]
        if formula >= 0:
            offset_bytes = sizes.formulas[formula - self.tensors]
        flat = bases[base]
        if not all(view["shape"]):
            return flat.new_empty(view["shape"], dtype=dtype)
        if flat.dtype != dtype:
            flat = flat.view(dtype)
        return sce_view_in(flat, view, offset_bytes // dtype.itemsize)
