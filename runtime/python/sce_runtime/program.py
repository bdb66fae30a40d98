"""A compiled program (runtime/program.proto) as a function of PyTorch's tensors."""

import functools
import itertools
import json
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sce_runtime.fallback import sce_run_fallback
from sce_runtime.gpu import SceGpu
from sce_runtime.launcher import SCE_MISALIGNED, SceLauncher, ScePlace

# A larger arena is taken from PyTorch for each call. Its kernels are long enough to hide that.
_SCE_KEPT_ARENA_BYTES = 16 << 20
_SCE_ADDRESS_OF = torch._C.TensorBase.data_ptr


class SceBuffer:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.name, self.role = fields["name"], fields["role"]
        self.dtype, self.elements = getattr(torch, fields["type"]), int(fields["elements"])
        self.size_bytes = self.elements * self.dtype.itemsize
        self.arena_offset_bytes = int(fields["arena_offset_bytes"])
        self.overwrites: int | None = fields.get("overwrites")
        tensor = fields.get("tensor", {})
        self.shape = tuple(map(int, tensor.get("shape", ())))
        self.strides = tuple(map(int, tensor.get("strides", ())))
        self.offset, self.is_changed = int(tensor.get("offset", 0)), tensor.get("is_changed", False)


class SceProgram:
    """Any thread may run it, on any stream and GPU, and inside a CUDA graph of its own.

    `cubin_of` gives the code of a launch, and `launcher` is the image of the launcher's library.
    """

    def __init__(
        self, program: dict[str, Any], cubin_of: Callable[[dict[str, Any]], bytes], launcher: bytes
    ) -> None:
        self.gpu = SceGpu()
        self.buffers = [SceBuffer(fields) for fields in program["buffers"]]
        self.inputs = [buffer for buffer in self.buffers if buffer.role == "input"]
        self.outputs = [buffer for buffer in self.buffers if buffer.role == "output"]
        self.steps: list[dict[str, Any]] = program["steps"]
        self._cubin_of, self._launcher = cubin_of, launcher
        self._arena_bytes = int(program["arena_bytes"])
        self._has_fallbacks = any("fallback" in step for step in self.steps)
        self._has_offsets = any(buffer.offset for buffer in self.inputs)
        # The bases of a call are its inputs, its outputs and the arena.
        self._pack = struct.Struct(f"{len(self.inputs) + len(self.outputs) + 1}Q").pack
        self._stages: dict[int, list[Any]] = {}  # By device: launchers, and the calls between them.
        self._arenas: dict[tuple[int, int], torch.Tensor] = {}  # By device and stream.
        self._lock = threading.Lock()

    def load(self, device: int) -> list[Any]:
        """Raises OSError if the card cannot run the kernels."""
        with self._lock, torch.cuda.device(device):
            if device not in self._stages:
                self._stages[device] = self._build_stages()
            return self._stages[device]

    def run(self, tensors: Sequence[torch.Tensor], in_place: bool = True) -> list[torch.Tensor]:
        """For tensors of the inputs' types and layouts. Gives the outputs, dense and row-major.

        An output that overwrites part of an input is that input, if `in_place`. Otherwise nothing
        is changed, and no memory is kept after the call.
        """
        gpu, device = self.gpu, tensors[0].get_device()
        if device != gpu.current_device():
            with torch.cuda.device(device):
                return self.run(tensors, in_place)
        stages, stream = self._stages.get(device) or self.load(device), gpu.current_stream(device)
        if self._has_offsets:
            tensors = [*map(self._aligned, tensors, self.inputs)]
        outputs = [
            tensors[output.overwrites]
            if in_place and output.overwrites is not None
            else gpu.empty_strided(output.shape, output.strides, output.dtype)
            for output in self.outputs
        ]
        arena = self._arena(device, stream, in_place) if self._arena_bytes else tensors[0]
        given = (*tensors, *outputs, arena)
        bases = self._pack(*map(_SCE_ADDRESS_OF, given))
        status = stages[0].run(bases, stream)
        if status == SCE_MISALIGNED:  # It has queued nothing.
            aligned = [*map(self._aligned, tensors, self.inputs)]
            if any(copy is not own for copy, own in zip(aligned, tensors, strict=True)):
                return self.run(aligned, in_place)
        if status or self._has_fallbacks:
            gpu.check(status)
            for stage in stages[1:]:
                if isinstance(stage, SceLauncher):
                    gpu.check(stage.run(bases, stream))
                else:
                    sce_run_fallback(stage, functools.partial(self._flat, given))
        return outputs

    def _arena(self, device: int, stream: int, may_keep: bool) -> torch.Tensor:
        """One that is kept has the same address in each call, which a graph's replay needs.

        It serves one stream, on which the launcher queues each call without a break.
        """
        is_small = self._arena_bytes <= _SCE_KEPT_ARENA_BYTES
        keeps = may_keep and is_small and not self._has_fallbacks and not self.gpu.is_capturing()
        arena = self._arenas.get((device, stream)) if keeps else None
        if arena is None:
            arena = self.gpu.empty_strided((self._arena_bytes,), (1,), torch.uint8)
            if keeps:
                self._arenas[device, stream] = arena
        return arena

    def _place(self, number: int) -> ScePlace:
        buffer, arena = self.buffers[number], len(self.inputs) + len(self.outputs)
        if number < arena:
            return number, -buffer.offset * buffer.dtype.itemsize
        return arena, buffer.arena_offset_bytes

    def _flat(self, given: Sequence[torch.Tensor], number: int) -> torch.Tensor:
        buffer, (base, offset_bytes) = self.buffers[number], self._place(number)
        tensor = given[base].detach()
        if buffer.role in ("input", "output"):
            return tensor.as_strided(
                [buffer.elements], [1], tensor.storage_offset() - buffer.offset
            )
        if not buffer.elements:
            return tensor.new_empty(0, dtype=buffer.dtype)
        return tensor[offset_bytes : offset_bytes + buffer.size_bytes].view(buffer.dtype)

    def _build_stages(self) -> list[Any]:
        modules: dict[bytes, Any] = {}
        for step in self.steps:
            if "launch" in step and (cubin := self._cubin_of(step["launch"])) not in modules:
                modules[cubin] = self.gpu.load(cubin)
        stages: list[Any] = [first := SceLauncher(self._launcher, self.gpu)]
        for number, buffer in enumerate(self.buffers):
            if buffer.role == "input" and buffer.elements:
                first.require_aligned(self._place(number))
            elif buffer.role == "zeroed" and buffer.elements:
                first.clear(self._place(number), buffer.size_bytes)
            elif buffer.overwrites is not None:
                first.carry(self._place(buffer.overwrites), self._place(number), buffer.size_bytes)
        for is_fallback, steps in itertools.groupby(self.steps, lambda step: "fallback" in step):
            if is_fallback:
                stages += [json.loads(step["fallback"]["call"]) for step in steps]
                continue
            if len(stages) > 1:
                stages.append(SceLauncher(self._launcher, self.gpu))
            for launch in (step["launch"] for step in steps):
                function = self.gpu.function(modules[self._cubin_of(launch)], launch["entry"])
                stages[-1].add(function, launch, [*map(self._place, launch["buffers"])])
        return stages

    def _aligned(self, tensor: torch.Tensor, buffer: SceBuffer) -> torch.Tensor:
        """It, or a copy, which lies `buffer.offset` elements after a multiple of 256 bytes."""
        start = tensor.data_ptr() - buffer.offset * tensor.itemsize
        if not buffer.elements or (start % 256 == 0 and tensor.storage_offset() >= buffer.offset):
            return tensor
        copy = self.gpu.empty_strided((buffer.elements,), (1,), buffer.dtype)
        copy[buffer.offset :] = tensor.detach().as_strided([buffer.elements - buffer.offset], [1])
        return copy.as_strided(buffer.shape, buffer.strides, copy.storage_offset() + buffer.offset)
