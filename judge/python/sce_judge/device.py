"""What differs between judging on a GPU and on the CPU: memory, and how a kernel is started.

The arena is one block of memory that the runner maps too. It holds inputs, outputs and scratch,
and never an expected value.
"""

import ctypes
import mmap
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch

from sce_judge import compiler


class Device(ABC):
    torch_device: torch.device
    threads: int  # How many the judge's own kernels are started with.
    memory_bytes: int
    largest_arena_bytes: int
    arena_bytes = 0
    inherited_fds: tuple[int, ...] = ()  # That the runner needs to map the arena.

    @abstractmethod
    def resize_arena(self, size_bytes: int) -> None:
        """Drops the contents, which nothing may still use. May raise OutOfMemoryError."""

    @abstractmethod
    def arena_address(self) -> dict[str, Any]:
        """What the runner needs to map the arena."""

    @abstractmethod
    def view(self, offset: int, size_bytes: int) -> torch.Tensor:
        """Bytes of the arena, as a tensor that PyTorch takes for an allocation of its own."""

    @abstractmethod
    def launch(self, kernel: str, args: ctypes.Structure) -> None:
        """Queues a kernel of kernels.cu behind PyTorch's work."""

    @abstractmethod
    def synchronize(self) -> None: ...


class Cpu(Device):
    def __init__(self, cache_dir: Path) -> None:
        self.torch_device = torch.device("cpu")
        self.threads = 3  # They run in turn. More than one, so that tests cover the striding.
        self.memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        # The system kills a process that takes too much, so leave ample room for the reference.
        self.largest_arena_bytes = self.memory_bytes // 4
        self._library = ctypes.CDLL(str(compiler.build_host_library(cache_dir)))
        self._fd = os.memfd_create("sce-arena")
        self.inherited_fds = (self._fd,)

    def resize_arena(self, size_bytes: int) -> None:
        os.ftruncate(self._fd, size_bytes)
        self._mapping = mmap.mmap(self._fd, size_bytes)
        self.arena_bytes = size_bytes

    def arena_address(self) -> dict[str, Any]:
        return {"fd": self._fd, "bytes": self.arena_bytes}

    def view(self, offset: int, size_bytes: int) -> torch.Tensor:
        if size_bytes == 0:
            return torch.empty(0, dtype=torch.uint8)
        return torch.frombuffer(self._mapping, dtype=torch.uint8, offset=offset, count=size_bytes)

    def launch(self, kernel: str, args: ctypes.Structure) -> None:
        getattr(self._library, kernel)(args)

    def synchronize(self) -> None:
        """All work on the CPU is done when its call returns."""
