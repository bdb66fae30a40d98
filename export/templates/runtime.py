import ctypes
import functools
import inspect
import json
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch


def _sce_outline(value: Any) -> Any:
    """`value` with an ellipsis for each tensor."""
    if isinstance(value, torch.Tensor):
        return ...
    if isinstance(value, list | tuple):
        return [_sce_outline(item) for item in value]
    if isinstance(value, dict):
        return [[key, _sce_outline(item)] for key, item in value.items()]
    return value


def _sce_bind(function: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> list[Any]:
    """The values of all its parameters but `self`."""
    bound = inspect.signature(function).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return list(bound.arguments.values())[1:]


def _sce_objection(tensors: Sequence[torch.Tensor]) -> str:
    """What PyTorch would do around this call that kernels do not; empty if nothing."""
    if not all(type(tensor) in (torch.Tensor, torch.nn.Parameter) for tensor in tensors):
        return "a weight or an argument is no plain tensor"
    if torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"):
        return "autocast is on"
    hooks = torch.nn.modules.module
    if hooks._global_forward_hooks or hooks._global_forward_pre_hooks:
        return "every module has a hook"
    if (
        (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors))
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
    ):
        return "it needs gradients"
    return ""


def _sce_view(base: torch.Tensor, shape: Any, strides: Any, offset: int) -> torch.Tensor:
    return base.as_strided(shape, strides, base.storage_offset() + offset)


def _sce_span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from its first through its last."""
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return last + 1 if all(shape) else 0


def _sce_lay_out(parts: list[tuple[torch.Tensor, Any, Any, int]]) -> list[torch.Tensor]:
    """Copies dense tensors into one new storage, each to its shape, strides and offset."""
    storage = parts[0][0].new_empty(max(at + _sce_span(n, step) for _, n, step, at in parts))
    for values, shape, strides, offset in parts:
        once = [size if step else min(size, 1) for size, step in zip(shape, strides, strict=True)]
        storage.as_strided(once, strides, offset).copy_(values.as_strided(once, values.stride()))
    return [storage.as_strided(*layout) for _, *layout in parts]


def _sce_warn(reason: str) -> None:
    if not torch.compiler.is_compiling():
        warnings.warn(f"PyTorch runs this call, since {reason}", stacklevel=3)


class _SceLaunchConfig(ctypes.Structure):
    """The driver's CUlaunchConfig."""

    _fields_ = (
        ("shape", ctypes.c_uint * 7),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


class _SceKernels:
    """Compiles CUDA source with PyTorch's NVRTC, and launches it on the current stream."""

    def __init__(self, source: str, plan: str) -> None:
        self.source, self.plan = source, json.loads(plan)
        self._loaded: dict[int, dict[str, ctypes.c_void_p]] = {}
        self._lock = threading.Lock()

    def mismatch(self, tensors: Sequence[torch.Tensor]) -> str:
        """Why the kernels cannot take these; empty if they can."""
        inputs = self.plan["inputs"]
        if len(tensors) != len(inputs):
            return f"there are {len(tensors)} tensors, not {len(inputs)}"
        for tensor, wanted in zip(tensors, inputs, strict=True):
            name, shape, strides = wanted["name"], wanted["shape"], wanted["strides"]
            if tensor.dtype != getattr(torch, wanted["dtype"]):
                return f"{name} is not {wanted['dtype']}"
            if list(tensor.shape) != shape:
                return f"{name} does not have the shape {shape}"
            if tensor.layout != torch.strided or any(
                size > 1 and tensor.stride(dim) != strides[dim] for dim, size in enumerate(shape)
            ):
                return f"{name} does not have the strides {strides}"
        if not torch.compiler.is_compiling() and (overlap := self.overlap(tensors)):
            return overlap
        if any(tensor.device != tensors[0].device for tensor in tensors):
            return "its tensors are not on the same GPU"
        return self.unfit(tensors[0].device)

    def unfit(self, device: torch.device) -> str:
        """Why the kernels cannot run there; empty if they can."""
        if device.type != "cuda":
            return "its tensors are not on the same GPU, or on none"
        gpu = torch.cuda.get_device_properties(device)
        if gpu.major * 10 + gpu.minor != self.plan["sm"]:
            return f"the GPU is not an sm_{self.plan['sm']}"
        return ""

    def overlap(self, tensors: Sequence[torch.Tensor]) -> str:
        """Empty unless an input that the program changes shares memory with another."""
        if not self.plan["updated"]:
            return ""
        ends = [t.data_ptr() + _sce_span(t.shape, t.stride()) * t.itemsize for t in tensors]
        for slot in self.plan["updated"]:
            start = tensors[slot].data_ptr()
            for other, tensor in enumerate(tensors):
                if other != slot and tensor.data_ptr() < ends[slot] and start < ends[other]:
                    name = self.plan["inputs"][slot]["name"]
                    return f"it changes {name}, whose memory another tensor shares"
        return ""

    def new_outputs(self, device: torch.device) -> list[torch.Tensor]:
        return [
            torch.empty(output["shape"], dtype=getattr(torch, output["dtype"]), device=device)
            for output in self.plan["outputs"]
        ]

    def run(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """For tensors with no mismatch."""
        device = tensors[0].device
        with torch.cuda.device_of(tensors[0]):
            outputs = self.new_outputs(device)
            buffers = [*map(self._buffer_of, tensors, self.plan["inputs"])]
            buffers += [output.view(-1) for output in outputs]
            for buffer in self.plan["buffers"][len(buffers) :]:
                new = torch.zeros if buffer["role"] == "zeroed" else torch.empty
                dtype = getattr(torch, buffer["type"])
                buffers.append(new(buffer["elements"], dtype=dtype, device=device))
            functions = self._functions(device.index)
            stream = ctypes.c_void_p(self._stream(device))
            for step in self.plan["steps"]:
                if step["kind"] == "launch":
                    self._launch(functions[step["entry"]], step, buffers, stream)
                else:
                    self.run_operator(json.loads(step["call"]), buffers)
        return outputs

    @functools.cached_property
    def cubin(self) -> bytes:
        nvrtc = ctypes.CDLL(f"libnvrtc.so.{torch.version.cuda.partition('.')[0]}")
        program = ctypes.c_void_p()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), self.source.encode(), b"k.cu", 0, 0, 0)
        flags = [flag.encode() for flag in self.plan["flags"]]

        def fetch(what: str) -> bytes:
            size = ctypes.c_size_t()
            getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
            data = ctypes.create_string_buffer(size.value)
            getattr(nvrtc, f"nvrtcGet{what}")(program, data)
            return data.raw

        try:
            options = (ctypes.c_char_p * len(flags))(*flags)
            if nvrtc.nvrtcCompileProgram(program, len(flags), options) != 0:
                raise RuntimeError(f"NVRTC failed: {fetch('ProgramLog').decode(errors='replace')}")
            return fetch("CUBIN")
        finally:
            nvrtc.nvrtcDestroyProgram(ctypes.byref(program))

    @staticmethod
    def run_operator(call: dict[str, Any], buffers: list[torch.Tensor]) -> None:
        """A step that has no kernel."""

        def decode(value: Any) -> Any:
            if isinstance(value, list):
                return [decode(item) for item in value]
            if not isinstance(value, dict):
                return value
            if "float" in value:
                return float(value["float"])
            if "enum" in value:
                named = value["enum"]
                return buffers[0].device if named == "device" else getattr(torch, named)
            flat = buffers[value["buffer"]]
            offset = flat.storage_offset() + value["offset"]
            return flat.as_strided(value["shape"], value["strides"], offset)

        named = {name: decode(value) for name, value in call["arguments"]}
        if call["op"] == "sce.constant.default":
            results = torch.tensor(named["values"], dtype=named["dtype"])
            results = results.view(call["results"][0]["shape"])
        else:
            operator: Any = functools.reduce(getattr, call["op"].split("."), torch.ops)
            positional = [named.pop(a.name) for a in operator._schema.arguments if not a.kwarg_only]
            results = operator(*positional, **named)
        leaves = torch.utils._pytree.tree_leaves(results)
        for view, result in zip(call["results"], leaves, strict=True):
            if view is not None:
                decode(view).copy_(result)

    @staticmethod
    def _buffer_of(tensor: torch.Tensor, wanted: dict[str, Any]) -> torch.Tensor:
        """Its memory, from a multiple of 256 bytes that lies `offset` elements before it."""
        tensor = tensor.detach().resolve_neg()
        offset, elements = wanted["offset"], wanted["elements"]
        start = tensor.storage_offset() - offset
        if start >= 0 and (tensor.data_ptr() - offset * tensor.element_size()) % 256 == 0:
            return tensor.as_strided([elements], [1], start)
        copy = tensor.new_empty(elements)
        copy[offset:] = tensor.as_strided([elements - offset], [1])
        return copy

    @staticmethod
    def _stream(device: torch.device) -> int:
        return torch._C._cuda_getCurrentRawStream(device.index)

    @functools.cached_property
    def _driver(self) -> ctypes.CDLL:
        return ctypes.CDLL("libcuda.so.1")

    def _call(self, name: str, *arguments: Any) -> None:
        if (status := getattr(self._driver, name)(*arguments)) != 0:
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    def _functions(self, ordinal: int) -> dict[str, ctypes.c_void_p]:
        context = ctypes.c_void_p()
        self._call("cuCtxGetCurrent", ctypes.byref(context))
        if not context:
            self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), ordinal)
            self._call("cuCtxSetCurrent", context)
        with self._lock:
            if ordinal not in self._loaded:
                self._loaded[ordinal] = self._load()
            return self._loaded[ordinal]

    def _load(self) -> dict[str, ctypes.c_void_p]:
        most_dynamic_shared_bytes, allow_large_clusters = 8, 14
        module, functions = ctypes.c_void_p(), {}
        self._call("cuModuleLoadData", ctypes.byref(module), self.cubin)
        launches = [step for step in self.plan["steps"] if step["kind"] == "launch"]
        for step in sorted(launches, key=lambda step: step["shared_bytes"]):
            function = functions[step["entry"]] = ctypes.c_void_p()
            name, shared_bytes = step["entry"].encode(), step["shared_bytes"]
            self._call("cuModuleGetFunction", ctypes.byref(function), module, name)
            self._call("cuFuncSetAttribute", function, most_dynamic_shared_bytes, shared_bytes)
            if step["cluster_blocks"] > 8:
                self._call("cuFuncSetAttribute", function, allow_large_clusters, 1)
        return functions

    def _launch(self, function: Any, step: Any, buffers: list[torch.Tensor], stream: Any) -> None:
        pointers = [ctypes.c_void_p(buffers[number].data_ptr()) for number in step["buffers"]]
        arguments = (ctypes.c_void_p * len(pointers))(*map(ctypes.addressof, pointers))
        programmatic_stream_serialization = 6
        attribute = (ctypes.c_uint64 * 9)(programmatic_stream_serialization, 1)
        shape = (step["blocks"], 1, 1, step["threads"], 1, 1, step["shared_bytes"])
        config = _SceLaunchConfig(shape, stream, ctypes.addressof(attribute), step["overlaps"])
        self._call("cuLaunchKernelEx", ctypes.byref(config), function, arguments, None)
