"""The steps of a call, or of the preparation, loaded on one GPU."""

import functools
import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sce_runtime.buffers import SceLayout
from sce_runtime.fallback import SceFallback, sce_fallback_at
from sce_runtime.formulas import SceSizes
from sce_runtime.gpu import SceGpu
from sce_runtime.launcher import SceLauncher

_SCE_ADDRESS_OF = torch._C.TensorBase.data_ptr


class SceSteps:
    """`function_of` loads a launch's kernel. Raises OSError if the card cannot run one."""

    def __init__(
        self,
        steps: Sequence[dict[str, Any]],
        preparing: bool,
        layout: SceLayout,
        function_of: Callable[[dict[str, Any]], int | None],
        launcher: bytes,
        gpu: SceGpu,
    ) -> None:
        self._layout, self._gpu = layout, gpu
        self.pack = struct.Struct(f"{layout.tensors}Q{layout.formulas}q").pack
        self._first = self._beginning(SceLauncher(launcher, gpu), preparing)
        self.launch = self._first.run  # Up to the first step of PyTorch's.
        self._rest: list[SceLauncher | str] = []  # Or the call of a step of PyTorch's.
        for is_fallback, group in itertools.groupby(steps, lambda step: "fallback" in step):
            if is_fallback:
                self._rest += [step["fallback"]["call"] for step in group]
                continue
            stage = SceLauncher(launcher, gpu) if self._rest else self._first
            self._rest += [stage] * bool(self._rest)
            for launch in (step["launch"] for step in group):
                places = [layout.places[number] for number in launch["buffers"]]
                places += map(layout.number, launch.get("sizes", ()))
                stage.add(function_of(launch), launch, layout.number(launch["blocks"]), places)

    def run(self, bases: list[torch.Tensor], sizes: SceSizes, stream: int) -> int:
        """Gives the driver's status. Where a result of PyTorch's stays, it enters `bases`."""
        addresses = [*map(_SCE_ADDRESS_OF, bases), *sizes.formulas]
        status = self.launch(self.pack(*addresses), stream)
        for stage in self._rest:
            if status:
                break
            if isinstance(stage, SceLauncher):
                status = stage.run(self.pack(*addresses), stream)
            else:
                self._run_fallback(sce_fallback_at(stage, sizes.symbols), bases, sizes, addresses)
        return status

    def _run_fallback(
        self, step: SceFallback, bases: list[torch.Tensor], sizes: SceSizes, addresses: list[int]
    ) -> None:
        layout = self._layout
        tensor_of = functools.partial(layout.tensor, bases, sizes)
        for view, result in step.compute(tensor_of, bases[0].device):
            buffer, base = layout.buffers[view["buffer"]], layout.places[view["buffer"]][0]
            if step.may_stay(view, result):
                bases[base] = result
            elif buffer.role == "returned":
                layout_of_view = (tuple(view["shape"]), tuple(view["strides"]))
                bases[base] = self._gpu.empty_strided(*layout_of_view, buffer.dtype).copy_(result)
            else:
                tensor_of(view).copy_(result)
            addresses[base] = bases[base].data_ptr()

    def _beginning(self, launcher: SceLauncher, preparing: bool) -> SceLauncher:
        """Has it check the inputs, and give buffers their first values."""
        places = self._layout.places
        for buffer, place in zip(self._layout.buffers, places, strict=True):
            if not buffer.elements or preparing != (buffer.frozen or buffer.role == "prepared"):
                continue
            size_bytes = self._layout.number(buffer.size_bytes)
            if buffer.role == "input":
                launcher.require_aligned(place)
            elif buffer.overwrites is not None:
                launcher.carry(places[buffer.overwrites], place, size_bytes)
            elif buffer.role in ("zeroed", "prepared"):
                launcher.clear(place, size_bytes)
        return launcher
