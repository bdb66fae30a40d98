"""Lays a problem's buffers out in the arena, between guard bands, and watches over them."""

from collections.abc import Sequence

import torch

from sce_judge import kernels
from sce_judge.candidate import Buffer, Placed
from sce_judge.device import Device
from sce_judge.verdict import reject

GUARD_BYTES = 64 << 10
_ALIGNMENT_BYTES = 4096
# A NaN in every float type of 16 bits or more, which no arithmetic makes. Signed, for fill_.
POISON = 0xFFF5_FFF5_FFF5_FFF5 - (1 << 64)
# Reading beyond an input gives NaN. The outputs' guard differs, so that copying it there shows.
_INPUT_GUARD, _OUTPUT_GUARD = 0xFF, 0xA5


def span_bytes(buffers: Sequence[Buffer]) -> int:
    """What a Section of these takes."""
    return GUARD_BYTES + sum(_stride(buffer) for buffer in buffers)


def _stride(buffer: Buffer) -> int:
    return buffer.size_bytes + -buffer.size_bytes % _ALIGNMENT_BYTES + GUARD_BYTES


class Section:
    """Buffers in a row, with a guard band before the first and right after each one's last byte."""

    def __init__(self, device: Device, start: int, buffers: Sequence[Buffer]) -> None:
        self.device, self.start, self.end = device, start, start + span_bytes(buffers)
        self.data = device.view(start, self.end - start)
        self.placed: list[Placed] = []
        self.guards = [self.data[:GUARD_BYTES]]
        position = GUARD_BYTES
        for buffer in buffers:
            values = device.view(start + position, buffer.size_bytes)
            values = values.view(buffer.dtype) if len(values) else values.to(buffer.dtype)
            self.placed.append(Placed(buffer, start + position, values))
            self.guards.append(self.data[position + buffer.size_bytes : position + _stride(buffer)])
            position += _stride(buffer)


class Inputs(Section):
    def seal(self, key: int) -> None:
        """Call after each change of the inputs."""
        for guard in self.guards:
            guard.fill_(_INPUT_GUARD)
        self._key = key
        self._sums = kernels.checksum(self.device, self.data, key)

    def check(self) -> None:
        if torch.equal(kernels.checksum(self.device, self.data, self._key), self._sums):
            return
        if any(bool((guard != _INPUT_GUARD).any()) for guard in self.guards):
            raise reject("out_of_bounds", "it wrote beyond an input")
        raise reject("input_changed", "it changed an input or a weight")


class Writable(Section):
    """The outputs, then the candidate's scratch."""

    def fill(self, word: int, flip_integers: bool = False) -> None:
        """Poison is no NaN in integers and in FP8, so theirs must differ from call to call."""
        self.data.view(torch.int64).fill_(word)
        for placed in self.placed:
            if flip_integers and not _shows_poison(placed.buffer.dtype):
                placed.values.view(torch.uint8).bitwise_not_()
        for guard in self.guards:
            guard.fill_(_OUTPUT_GUARD)

    def check(self) -> None:
        if not bool((torch.cat(self.guards) != _OUTPUT_GUARD).any()):
            return
        hit = next(i for i, guard in enumerate(self.guards) if bool((guard != _OUTPUT_GUARD).any()))
        names = [placed.buffer.name for placed in self.placed]
        sides = [f"after {name}" for name in names[:hit][-1:]]
        sides += [f"before {name}" for name in names[hit : hit + 1]]
        raise reject("out_of_bounds", f"it wrote to the guard band {' and '.join(sides)}")


def _shows_poison(dtype: torch.dtype) -> bool:
    return bool(dtype.is_floating_point and dtype.itemsize > 1)


def holds_poison(values: torch.Tensor, index: int) -> bool:
    """Whether this element of a flat tensor is as `Writable.fill(POISON)` left it."""
    size = values.element_size()
    raw = bytes(values[index : index + 1].view(torch.uint8).tolist())
    poison = POISON.to_bytes(8, "little", signed=True)[:size]
    if _shows_poison(values.dtype):
        return raw == poison
    return size >= 4 and raw in (poison, bytes(byte ^ 0xFF for byte in poison))
