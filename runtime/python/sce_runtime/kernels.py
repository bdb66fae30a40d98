"""The kernels of an exported file: compiled when first needed, and run only on what they fit."""

import base64
import copy
import functools
import itertools
import json
import operator
import pathlib
import zlib
from collections.abc import Sequence
from typing import Any

import torch

from sce_runtime.calls import sce_span
from sce_runtime.nvrtc import sce_compile, sce_load_nvrtc
from sce_runtime.program import SceProgram

# Every call asks for these, and looking them up would take a good part of its time.
_SCE_HOOKS = torch.nn.modules.module._global_forward_hooks
_SCE_PRE_HOOKS = torch.nn.modules.module._global_forward_pre_hooks
_SCE_FORWARD_AD = torch.autograd.forward_ad
_sce_tracks_gradients, _sce_casts = torch.is_grad_enabled, torch._C._is_any_autocast_enabled
_sce_address_of = torch._C.TensorBase.data_ptr
_sce_in_dynamo = torch.compiler.is_dynamo_compiling


class SceKernels:
    """`launcher` is the launcher's library, compressed and in base 64."""

    def __init__(self, source: str, sm: int, flags: list[str], program: str, launcher: str) -> None:
        self.source, self.sm, self.flags = source, sm, flags
        image = zlib.decompress(base64.b64decode(launcher))
        self.program = SceProgram(json.loads(program), self._code_of, image)
        self._cubins: pathlib.Path | None = None
        self._apart: Sequence[int] = ()  # The addresses of the last tensors that did not overlap.
        self._changed = [i for i, buffer in enumerate(self.program.inputs) if buffer.is_changed]
        self._unfit: dict[torch.device, str] = {}
        # PyTorch's quick check that tensors are like some that passed, with gradients off and on.
        self._guards: list[Any] = [None, None]

    @functools.cached_property
    def cubin(self) -> bytes:
        return sce_compile(sce_load_nvrtc(), self.source, self.flags)

    def use_cubins(self, folder: pathlib.Path) -> None:
        """Those that `sce export --cubins` wrote."""
        self._cubins = folder

    def at(self, symbols: Sequence[int]) -> "SceKernels":
        """For calls with these values of the sizes that vary."""
        bound = copy.copy(self)
        bound.program, bound._guards = self.program.at(symbols), [None, None]
        return bound

    def prepare(self, tensors: Sequence[torch.Tensor]) -> None:
        self.program.prepare(tensors)

    def _code_of(self, launch: dict[str, Any]) -> tuple[bytes, str]:
        entry = launch["entry"]
        if self._cubins is None:
            return self.cubin, entry
        return (self._cubins / f"{entry}.cubin").read_bytes(), entry.rpartition("_")[0]

    def objection(self, tensors: Sequence[torch.Tensor]) -> str:
        """Why the kernels cannot stand in for PyTorch in this call; empty if they can."""
        if _SCE_HOOKS or _SCE_PRE_HOOKS:
            return "every module has a hook"
        if _SCE_FORWARD_AD._current_level >= 0:
            return "it needs gradients"
        tracks = _sce_tracks_gradients()
        guard = None if _sce_in_dynamo() else self._guards[tracks]
        if guard is not None and not _sce_casts():
            try:
                if guard.check(*tensors):
                    return self._changed and self.overlap(tensors) or ""
            except TypeError:  # One is no tensor.
                pass
        if reason := self.setting(tensors) or self.mismatch(tensors):
            return reason
        if not torch.compiler.is_compiling():
            self._guards[tracks] = torch._C._dynamo.guards.TensorGuards(
                *tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None
            )
        return ""

    def mismatch(self, tensors: Sequence[torch.Tensor], symbols: Sequence[int] = ()) -> str:
        """Why the kernels cannot take these; empty if they can."""
        inputs = self.program.inputs
        if symbols:
            sizes = self.program.sizes_of(symbols)
            inputs = [buffer.at(sizes) for buffer in inputs]
        if len(tensors) != len(inputs):
            return f"there are {len(tensors)} tensors, not {len(inputs)}"
        for tensor, wanted in zip(tensors, inputs, strict=True):
            if tensor.dtype != wanted.dtype:
                return f"{wanted.name} is not {str(wanted.dtype).removeprefix('torch.')}"
            if tuple(tensor.shape) != wanted.shape:
                return f"{wanted.name} does not have the shape {list(wanted.shape)}"
            if tensor.layout != torch.strided or any(
                size > 1 and tensor.stride(dim) != wanted.strides[dim]
                for dim, size in enumerate(wanted.shape)
            ):
                return f"{wanted.name} does not have the strides {list(wanted.strides)}"
        device = tensors[0].device
        if any(tensor.device != device for tensor in tensors):
            return "its tensors are not on the same GPU"
        if torch.compiler.is_compiling():
            return self._other_architecture(device)
        if any(tensor.is_neg() for tensor in tensors):
            return "a tensor is a negated view"
        return self.overlap(tensors) or self.unfit(device)

    def unfit(self, device: torch.device) -> str:
        """Why the kernels cannot run there; empty if they can."""
        if device not in self._unfit:
            reason = self._other_architecture(device)
            try:
                if not reason:
                    self.program.load(-1 if device.index is None else device.index)
            except OSError as error:
                reason = f"the kernels cannot be launched here: {error}"
            self._unfit[device] = reason
        return self._unfit[device]

    def overlap(self, tensors: Sequence[torch.Tensor]) -> str:
        """Empty unless an input that the program changes shares memory with another."""
        if not self._changed:
            return ""
        starts, before, spans = [*map(_sce_address_of, tensors)], self._apart, self._span_bytes
        if starts == before:
            return ""
        # Of a model's hundreds of tensors, few move from call to call.
        moved = [*itertools.compress(itertools.count(), map(operator.ne, starts, before))]
        for one in moved if before else self._changed:
            start, end = starts[one], starts[one] + spans[one]
            for other in range(len(starts)) if one in self._changed else self._changed:
                if start < starts[other] + spans[other] and starts[other] < end and other != one:
                    name = self.program.inputs[one if one in self._changed else other].name
                    return f"it changes {name}, whose memory another tensor shares"
        self._apart = starts
        return ""

    @functools.cached_property
    def _span_bytes(self) -> list[int]:
        return [sce_span(b.shape, b.strides) * b.dtype.itemsize for b in self.program.inputs]

    def _other_architecture(self, device: torch.device) -> str:
        found = self.program.gpu.architecture(device)
        if found == 0:
            return "its tensors are not on the same GPU, or on none"
        return "" if found == self.sm else f"the GPU is not an sm_{self.sm}"

    @staticmethod
    def setting(tensors: Sequence[torch.Tensor]) -> str:
        """What PyTorch would do around the call that kernels do not."""
        if not all(type(tensor) in (torch.Tensor, torch.nn.Parameter) for tensor in tensors):
            return "a weight or an argument is no plain tensor"
        if torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"):
            return "autocast is on"
        tracked = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        return (
            "it needs gradients" if tracked or torch._C._are_functorch_transforms_active() else ""
        )
