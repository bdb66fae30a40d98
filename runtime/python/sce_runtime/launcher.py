"""The launcher of runtime/launcher.h, through the functions of runtime/library_main.cc."""

import ctypes
import functools
import os
import struct
import weakref
from collections.abc import Sequence
from typing import Any

from sce_runtime.gpu import SceGpu

ScePlace = tuple[int, int, int]  # The number of a base, the bytes from there, and a second base.

SCE_MISALIGNED = 716
_SCE_RESOLVER = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


@functools.cache
def sce_open_launcher(image: bytes) -> ctypes.CDLL:
    """Loads the library from memory. Raises OSError, as on another kind of processor."""
    # The file stays open, or the loader would take another that gets its number for this one.
    file = os.memfd_create("sce-launcher")
    os.write(file, image)
    library = ctypes.CDLL(f"/proc/self/fd/{file}")
    handle, data, size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
    library.sce_new.restype = handle
    library.sce_delete.argtypes = [handle]
    library.sce_require_aligned.argtypes = [handle, data]
    library.sce_clear.argtypes = library.sce_carry.argtypes = [handle, data]
    library.sce_add.argtypes = [handle, handle, data, data, size]
    library.sce_run.argtypes = [handle, data, handle]
    return library


class SceLauncher:
    """`run(bases, stream)` takes the addresses packed as bytes, and returns the driver's status."""

    def __init__(self, image: bytes, gpu: SceGpu) -> None:
        self._library, self._gpu = sce_open_launcher(image), gpu
        self._handle = self._library.sce_new(_SCE_RESOLVER(gpu.resolve))
        if not self._handle:
            raise OSError("the driver is older than CUDA 12")
        weakref.finalize(self, self._library.sce_delete, self._handle).atexit = False
        self.run = functools.partial(self._library.sce_run, ctypes.c_void_p(self._handle))

    def require_aligned(self, place: ScePlace) -> None:
        self._library.sce_require_aligned(self._handle, self._packed([place]))

    def clear(self, place: ScePlace, size_bytes: ScePlace) -> None:
        self._library.sce_clear(self._handle, self._packed([place, size_bytes]))

    def carry(self, source: ScePlace, target: ScePlace, size_bytes: ScePlace) -> None:
        self._library.sce_carry(self._handle, self._packed([source, target, size_bytes]))

    def add(
        self,
        function: int | None,
        launch: dict[str, Any],
        blocks: ScePlace,
        places: Sequence[ScePlace],
    ) -> None:
        """Raises OSError if the card cannot launch it."""
        fields = ("threads", "shared_bytes", "cluster_blocks", "overlaps")
        base, count, _ = blocks
        numbers = (count or launch["cluster_blocks"], *(launch[field] for field in fields), base)
        shape, packed = struct.pack("5Ii", *map(int, numbers)), self._packed(places)
        self._gpu.check(self._library.sce_add(self._handle, function, shape, packed, len(places)))

    @staticmethod
    def _packed(places: Sequence[ScePlace]) -> bytes:
        return b"".join(struct.pack("3q", *place) for place in places)
