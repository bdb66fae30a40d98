"""A CUDA device, reached through the driver in PyTorch's own context."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from sce_judge.device import Device
from sce_judge.kernels import SettleArgs

BLOCK_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 4
_OUT_OF_MEMORY = 2
# CUdevice_attribute numbers.
_ATTRIBUTES = {
    "multiprocessors": 16,
    "memory_clock_khz": 36,
    "memory_bus_bits": 37,
    "l2_bytes": 38,
    "max_threads_per_sm": 39,
    "major": 75,
    "minor": 76,
    "shared_bytes_per_sm": 81,
    "shared_bytes_per_block": 97,
}
CYCLES_PER_US = 2000  # At the fastest clock; a slower one only waits longer.
CONTEXT_BYTES = 700 << 20
_LAZY_PEER_ACCESS = 1


class _IpcHandle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]


def bytes_at(pointer: int, size_bytes: int, device: torch.device) -> torch.Tensor:
    if size_bytes == 0:
        return torch.empty(0, dtype=torch.uint8, device=device)
    interface = {"shape": (size_bytes,), "typestr": "|u1", "data": (pointer, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=device)


class Gpu(Device):
    def __init__(
        self, ordinal: int, cubin_for: Callable[[int], Path], other_contexts: int = 2
    ) -> None:
        """`cubin_for` gives the judge's own kernels for an architecture."""
        if not torch.cuda.is_available():
            raise OSError(
                f"PyTorch {torch.__version__} cannot use the GPU; install a CUDA build that suits "
                "the driver, or pass --device cpu"
            )
        self.ordinal = ordinal
        self.torch_device = torch.device("cuda", ordinal)
        torch.cuda.set_device(ordinal)
        torch.zeros(1, device=self.torch_device)
        self.name = torch.cuda.get_device_name(ordinal)
        free_bytes, self.memory_bytes = torch.cuda.mem_get_info(ordinal)
        # PyTorch's cache would otherwise grow into the room that a new runner needs.
        self._usable_bytes = free_bytes - (other_contexts + 1) * CONTEXT_BYTES
        self.largest_arena_bytes = self._usable_bytes * 2 // 3

        self._driver = ctypes.CDLL("libcuda.so.1")
        handle, self._context, self._module = c_int(), c_void_p(), c_void_p()
        self._call("cuDeviceGet", byref(handle), ordinal)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), handle)
        self._call("cuCtxSetCurrent", self._context)
        self.attributes: dict[str, int] = {}
        for name, number in _ATTRIBUTES.items():
            value = c_int()
            self._driver.cuDeviceGetAttribute(byref(value), number, handle)
            self.attributes[name] = value.value
        self.sm = self.attributes["major"] * 10 + self.attributes["minor"]
        blocks = self.attributes["multiprocessors"] * _BLOCKS_PER_MULTIPROCESSOR
        self.threads = blocks * BLOCK_THREADS
        self.cubin = cubin_for(self.sm)
        self._call("cuModuleLoadData", byref(self._module), self.cubin.read_bytes())
        self._kernels: dict[str, c_void_p] = {}
        # L2 does not evict in order of age, so reading its own size once would not empty it.
        self.flush_bytes = 4 * self.attributes["l2_bytes"]
        self._flush = torch.ones(self.flush_bytes, dtype=torch.uint8, device=self.torch_device)
        self._arena = c_uint64()

    @property
    def peak_bytes_per_s(self) -> float:
        return 2e3 * self.attributes["memory_clock_khz"] * self.attributes["memory_bus_bits"] / 8

    def resize_arena(self, size_bytes: int) -> None:
        self.synchronize()
        if self._arena.value:
            self._call("cuMemFree_v2", self._arena)
        self._arena, self.arena_bytes = c_uint64(), 0
        torch.cuda.empty_cache()
        self._call("cuMemAlloc_v2", byref(self._arena), c_size_t(size_bytes))
        self.arena_bytes = size_bytes
        share = max(self._usable_bytes - size_bytes, 0) / self.memory_bytes
        torch.cuda.set_per_process_memory_fraction(share, self.ordinal)

    def arena_address(self) -> dict[str, Any]:
        handle = ctypes.create_string_buffer(64)
        self._call("cuIpcGetMemHandle", handle, self._arena)
        return {"handle": list(handle.raw), "bytes": self.arena_bytes}

    def attach_arena(self, address: dict[str, Any]) -> None:
        """Maps another process's arena instead of making one."""
        handle = _IpcHandle.from_buffer_copy(bytes(address["handle"]))
        self._call("cuIpcOpenMemHandle_v2", byref(self._arena), handle, _LAZY_PEER_ACCESS)

    def view(self, offset: int, size_bytes: int) -> torch.Tensor:
        return bytes_at(self._arena.value + offset, size_bytes, self.torch_device)

    def launch(self, kernel: str, args: ctypes.Structure) -> None:
        self._call("cuCtxSetCurrent", self._context)  # Baselines have threads of their own.
        if kernel not in self._kernels:
            function = c_void_p()
            self._call("cuModuleGetFunction", byref(function), self._module, kernel.encode())
            self._kernels[kernel] = function
        grid = (-(-args.threads // BLOCK_THREADS), 1, 1)
        block = (BLOCK_THREADS, 1, 1)
        stream = c_void_p(torch.cuda.current_stream(self.ordinal).cuda_stream)
        pointers = (c_void_p * 1)(ctypes.addressof(args))
        self._call(
            "cuLaunchKernel", self._kernels[kernel], *grid, *block, 0, stream, pointers, None
        )

    def settle(self, wait_us: float, flush: bool) -> None:
        """Holds the stream up while the host queues a timed call, and flushes L2."""
        count = self.flush_bytes // 16 if flush else 0
        cycles = int(wait_us * CYCLES_PER_US)
        self.launch("Settle", SettleArgs(self.threads, self._flush.data_ptr(), count, cycles))

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.ordinal)

    def _call(self, function: str, *args: Any) -> None:
        status = getattr(self._driver, function)(*args)
        if status == _OUT_OF_MEMORY:
            raise torch.OutOfMemoryError(f"{function}: out of device memory")
        if status != 0:
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(status, byref(name))
            raise RuntimeError(f"{function}: {(name.value or b'CUDA error').decode()} ({status})")
