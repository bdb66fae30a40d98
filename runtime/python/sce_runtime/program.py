"""A compiled program (runtime/program.proto) as a function of PyTorch's tensors."""

import copy
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any

import torch

from sce_runtime.buffers import SceBuffer, SceLayout
from sce_runtime.formulas import SceSizes, sce_formula
from sce_runtime.gpu import SceGpu
from sce_runtime.launcher import SCE_MISALIGNED
from sce_runtime.steps import SceSteps

# A larger arena is taken from PyTorch for each call. Its kernels are long enough to hide that.
_SCE_KEPT_ARENA_BYTES = 16 << 20


class SceProgram:
    """Any thread may run it, on any stream and GPU, and inside a CUDA graph of its own.

    `code_of` gives a launch's cubin and its entry in that. `launcher` is the launcher's library.
    Where its sizes vary, only what `at` gives can run.
    """

    def __init__(
        self,
        program: dict[str, Any],
        code_of: Callable[[dict[str, Any]], tuple[bytes, str]],
        launcher: bytes,
    ) -> None:
        self.gpu = SceGpu()
        self.buffers = [SceBuffer(fields) for fields in program["buffers"]]
        self.inputs = [buffer for buffer in self.buffers if buffer.role == "input"]
        self.outputs = [buffer for buffer in self.buffers if buffer.role == "output"]
        once = program.get("preparing_steps", 0)
        self.preparation: list[dict[str, Any]] = program["steps"][:once]
        self.steps: list[dict[str, Any]] = program["steps"][once:]
        self._code_of, self._launcher = code_of, launcher
        formulas = program.get("formulas", ())
        self._formulas = sce_formula(f"({''.join(f'{each}, ' for each in formulas)})")
        self.takes = sce_formula(" and ".join(program.get("conditions", ())) or "True")
        self.most_product = int(program.get("most_product", 0))
        self._layout = SceLayout(self.buffers, len(formulas))
        self._arena_field = int(program["arena_bytes"])
        self._prepared_bytes = int(program.get("prepared_bytes", 0))
        self._frozen = [i for i, buffer in enumerate(self.inputs) if buffer.frozen]
        self._has_fallbacks = any("fallback" in step for step in self.steps)
        self._has_offsets = any(buffer.offset and not buffer.frozen for buffer in self.inputs)
        self._overwrites = any(output.overwrites is not None for output in self.outputs)
        self._adopt(SceSizes())
        self._loaded: dict[int, tuple[SceSteps, SceSteps]] = {}  # By device.
        self._arenas: dict[tuple[int, int], torch.Tensor] = {}  # By device and stream.
        self._prepared: dict[tuple[int, ...], torch.Tensor] = {}  # By device and weights.
        self._lock = threading.Lock()

    def sizes_of(self, symbols: Sequence[int]) -> SceSizes:
        return SceSizes(tuple(symbols), self._formulas(symbols))

    def outputs_at(self, symbols: Sequence[int]) -> list[SceBuffer]:
        sizes = self.sizes_of(symbols)
        return [buffer.at(sizes) for buffer in self.outputs]

    def at(self, symbols: Sequence[int]) -> "SceProgram":
        """For calls with these sizes. It shares the loaded kernels and the kept memory."""
        bound = copy.copy(self)
        bound._adopt(self.sizes_of(symbols))
        return bound

    def _adopt(self, sizes: SceSizes) -> None:
        self._sizes = sizes
        if sizes.formulas:
            self.inputs = [buffer.at(sizes) for buffer in self.inputs]
            self.outputs = [buffer.at(sizes) for buffer in self.outputs]
        self._arena_bytes = sizes.value(self._arena_field)
        self._allocations = [(each.shape, each.strides, each.dtype) for each in self.outputs]
        self._keeps_arena = self._arena_bytes <= _SCE_KEPT_ARENA_BYTES and not self._has_fallbacks
        self._is_plain = self._keeps_arena and not (
            self._has_offsets or self._overwrites or self._prepared_bytes
        )
        self._direct: Callable[[Sequence[torch.Tensor]], list[torch.Tensor] | None] | None = None

    def load(self, device: int) -> tuple[SceSteps, SceSteps]:
        """The preparation and the call. Raises OSError if the card cannot run the kernels."""
        module_of = functools.cache(self.gpu.load)

        def function_of(launch: dict[str, Any]) -> int | None:
            cubin, entry = self._code_of(launch)
            return self.gpu.function(module_of(cubin), entry)

        with self._lock, torch.cuda.device(device):
            if device not in self._loaded:
                shared = (self._layout, function_of, self._launcher, self.gpu)
                preparation = SceSteps(self.preparation, True, *shared)
                self._loaded[device] = preparation, SceSteps(self.steps, False, *shared)
            return self._loaded[device]

    def run(self, tensors: Sequence[torch.Tensor], in_place: bool = True) -> list[torch.Tensor]:
        """For tensors of the inputs' types and layouts. Gives the outputs, which are dense.

        An output that overwrites part of an input is that input, if `in_place`. Otherwise nothing
        is changed, and no scratch is kept after the call.
        """
        if in_place and self._direct and (outputs := self._direct(tensors)) is not None:
            return outputs
        gpu, device = self.gpu, tensors[0].get_device()
        if device != gpu.current_device():
            with torch.cuda.device(device):
                return self.run(tensors, in_place)
        steps = (self._loaded.get(device) or self.load(device))[1]
        stream = gpu.current_stream(device)
        if self._has_offsets:
            tensors = self._aligned(tensors, frozen=False)
        if in_place and self._overwrites:
            outputs = [
                gpu.empty_strided(*new) if output.overwrites is None else tensors[output.overwrites]
                for output, new in zip(self.outputs, self._allocations, strict=True)
            ]
        else:
            outputs = [*starmap(gpu.empty_strided, self._allocations)]
        arena = self._arena(device, stream, in_place) if self._arena_bytes else tensors[0]
        prepared = self.prepare(tensors) if self._prepared_bytes else arena
        bases = [*tensors, *outputs, arena, prepared]
        if self._has_fallbacks:
            bases += [arena] * (self._layout.tensors - len(bases))
        status = steps.run(bases, self._sizes, stream)
        if in_place and self._is_plain and not status:
            self._direct = self._direct_call(steps, device, stream)
        if status == SCE_MISALIGNED:  # It has queued nothing.
            aligned = self._aligned(tensors, frozen=False)
            if any(new is not own for new, own in zip(aligned, tensors, strict=True)):
                return self.run(aligned, in_place)
        if status:
            gpu.check(status)
        return bases[len(tensors) : len(tensors) + len(outputs)]

    def prepare(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        """All that calls need of the frozen weights. It is made when these tensors first come, and
        kept until one of them is gone, whatever happens to their values."""
        gpu, device = self.gpu, tensors[0].get_device()
        key = (device, *[id(tensors[number]) for number in self._frozen])
        if (prepared := self._prepared.get(key)) is not None:
            return prepared
        with torch.cuda.device(device):
            prepared, arena = (
                gpu.empty_strided((size_bytes,), (1,), torch.uint8)
                for size_bytes in (self._prepared_bytes, self._arena_bytes)
            )
            bases = [*self._aligned(tensors, frozen=True), *[arena] * len(self.outputs)]
            bases += [arena, prepared, *[arena] * (self._layout.tensors - len(bases) - 2)]
            gpu.check(self.load(device)[0].run(bases, self._sizes, gpu.current_stream(device)))
            if gpu.is_capturing():  # Nothing has run, and the caller's graph will repeat it.
                return prepared
            gpu.synchronize()  # Other streams may read it from now on.
        for number in self._frozen:
            weakref.finalize(tensors[number], self._prepared.pop, key, None).atexit = False
        return self._prepared.setdefault(key, prepared)

    def _direct_call(
        self, steps: SceSteps, device: int, stream: int
    ) -> Callable[[Sequence[torch.Tensor]], list[torch.Tensor] | None] | None:
        """Repeats a plain call on this device and stream, or gives None and queues nothing.

        It looks nothing up, since on a short call that would take as long as the launch.
        """
        arena = self._arenas.get((device, stream))
        if self._arena_bytes and arena is None:
            return None
        gpu, allocations, launch, pack = self.gpu, self._allocations, steps.launch, steps.pack
        current_device, current_stream, empty = (
            gpu.current_device,
            gpu.current_stream,
            gpu.empty_strided,
        )
        is_capturing, address_of = gpu.is_capturing, torch._C.TensorBase.data_ptr
        scratch = 0 if arena is None else arena.data_ptr()
        rest = (scratch, scratch, *self._sizes.formulas)

        def call(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor] | None:
            if (
                not tensors[0].get_device() == current_device() == device
                or current_stream(device) != stream
                or (scratch and is_capturing())
            ):
                return None
            outputs = [*starmap(empty, allocations)]
            bases = pack(*map(address_of, tensors), *map(address_of, outputs), *rest)
            if status := launch(bases, stream):
                if status != SCE_MISALIGNED:
                    gpu.check(status)
                return None
            return outputs

        return call

    def _arena(self, device: int, stream: int, may_keep: bool) -> torch.Tensor:
        """One that is kept has the same address in each call, which a graph's replay needs.

        It serves one stream, on which the launcher queues each call without a break.
        """
        keeps = may_keep and self._keeps_arena and not self.gpu.is_capturing()
        arena = self._arenas.get((device, stream)) if keeps else None
        if arena is None:
            is_shared = keeps and self._arena_field < 0  # By calls of all sizes.
            size_bytes = _SCE_KEPT_ARENA_BYTES if is_shared else self._arena_bytes
            arena = self.gpu.empty_strided((size_bytes,), (1,), torch.uint8)
            if keeps:
                self._arenas[device, stream] = arena
        return arena

    def _aligned(self, tensors: Sequence[torch.Tensor], frozen: bool) -> list[torch.Tensor]:
        """Copies those of the frozen inputs, or of the others, that kernels cannot read as is."""
        return [
            self._aligned_copy(tensor, buffer) if buffer.frozen == frozen else tensor
            for tensor, buffer in zip(tensors, self.inputs, strict=True)
        ]

    def _aligned_copy(self, tensor: torch.Tensor, buffer: SceBuffer) -> torch.Tensor:
        """It, or a copy, which lies `buffer.offset` elements after a multiple of 256 bytes."""
        start = tensor.data_ptr() - buffer.offset * tensor.itemsize
        if not buffer.elements or (start % 256 == 0 and tensor.storage_offset() >= buffer.offset):
            return tensor
        flat = self.gpu.empty_strided((buffer.elements,), (1,), buffer.dtype)
        flat[buffer.offset :] = tensor.detach().as_strided([buffer.elements - buffer.offset], [1])
        return flat.as_strided(buffer.shape, buffer.strides, flat.storage_offset() + buffer.offset)
