"""The steps of a call, or of the preparation, loaded on one GPU."""

import functools
import itertools
import json
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sce_runtime.buffers import SceLayout
from sce_runtime.fallback import SceFallback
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
        self.pack = struct.Struct(f"{layout.bases}Q").pack
        self._first = self._beginning(SceLauncher(launcher, gpu), preparing)
        self.launch = self._first.run  # Up to the first step of PyTorch's.
        self._rest: list[SceLauncher | SceFallback] = []
        for is_fallback, group in itertools.groupby(steps, lambda step: "fallback" in step):
            if is_fallback:
                self._rest += [SceFallback(json.loads(step["fallback"]["call"])) for step in group]
                continue
            stage = SceLauncher(launcher, gpu) if self._rest else self._first
            self._rest += [stage] * bool(self._rest)
            for launch in (step["launch"] for step in group):
                places = [layout.places[number] for number in launch["buffers"]]
                stage.add(function_of(launch), launch, places)

    def run(self, bases: list[torch.Tensor], stream: int) -> int:
        """Gives the driver's status. Where a result of PyTorch's stays, it enters `bases`."""
        addresses = [*map(_SCE_ADDRESS_OF, bases)]
        status = self.launch(self.pack(*addresses), stream)
        for stage in self._rest:
            if status:
                break
            if isinstance(stage, SceLauncher):
                status = stage.run(self.pack(*addresses), stream)
            else:
                self._run_fallback(stage, bases, addresses)
        return status

    def _run_fallback(
        self, step: SceFallback, bases: list[torch.Tensor], addresses: list[int]
    ) -> None:
        layout = self._layout
        for view, result in step.compute(functools.partial(layout.tensor, bases), bases[0].device):
            buffer, (base, _) = layout.buffers[view["buffer"]], layout.places[view["buffer"]]
            if step.may_stay(view, result):
                bases[base] = result
            elif buffer.role == "returned":
                layout_of_view = (tuple(view["shape"]), tuple(view["strides"]))
                bases[base] = self._gpu.empty_strided(*layout_of_view, buffer.dtype).copy_(result)
            else:
                layout.tensor(bases, view).copy_(result)
            addresses[base] = bases[base].data_ptr()

    def _beginning(self, launcher: SceLauncher, preparing: bool) -> SceLauncher:
        """Has it check the inputs, and give buffers their first values."""
        places = self._layout.places
        for buffer, place in zip(self._layout.buffers, places, strict=True):
            if not buffer.elements or preparing != (buffer.frozen or buffer.role == "prepared"):
                continue
            if buffer.role == "input":
                launcher.require_aligned(place)
            elif buffer.overwrites is not None:
                launcher.carry(places[buffer.overwrites], place, buffer.size_bytes)
            elif buffer.role in ("zeroed", "prepared"):
                launcher.clear(place, buffer.size_bytes)
        return launcher
