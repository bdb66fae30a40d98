"""A program's buffers, and where each lies in a call."""

from collections.abc import Sequence
from typing import Any

import torch

from sce_runtime.fallback import SceView, sce_view_in
from sce_runtime.launcher import ScePlace


class SceBuffer:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.name, self.role = fields["name"], fields["role"]
        self.dtype, self.elements = getattr(torch, fields["type"]), int(fields["elements"])
        self.size_bytes = self.elements * self.dtype.itemsize
        self.arena_offset_bytes = int(fields["arena_offset_bytes"])
        self.overwrites: int | None = fields.get("overwrites")
        self.frozen: bool = fields.get("frozen", False)
        tensor = fields.get("tensor", {})
        self.shape = tuple(map(int, tensor.get("shape", ())))
        self.strides = tuple(map(int, tensor.get("strides", ())))
        self.offset, self.is_changed = int(tensor.get("offset", 0)), tensor.get("is_changed", False)


class SceLayout:
    """The bases of a call are its inputs, its outputs, the arena, the prepared buffers' arena, and
    then a tensor for each buffer that PyTorch returns."""

    def __init__(self, buffers: Sequence[SceBuffer]) -> None:
        self.buffers = buffers
        self.places: list[ScePlace] = []
        arena = sum(buffer.role in ("input", "output") for buffer in buffers)
        self.bases = arena + 2
        for number, buffer in enumerate(buffers):
            if number < arena:
                self.places.append((number, -buffer.offset * buffer.dtype.itemsize))
            elif buffer.role == "returned":
                self.places.append((self.bases, 0))
                self.bases += 1
            else:
                self.places.append((arena + (buffer.role == "prepared"), buffer.arena_offset_bytes))

    def tensor(self, bases: Sequence[torch.Tensor], view: SceView) -> torch.Tensor:
        dtype, (base, offset_bytes) = (
            self.buffers[view["buffer"]].dtype,
            self.places[view["buffer"]],
        )
        flat = bases[base]
        if not all(view["shape"]):
            return flat.new_empty(view["shape"], dtype=dtype)
        if flat.dtype != dtype:
            flat = flat.view(dtype)
        return sce_view_in(flat, view, offset_bytes // dtype.itemsize)
