"""Compiles CUDA source with the NVRTC that came with PyTorch."""

import ctypes
import pathlib
from collections.abc import Sequence

import torch


def sce_load_nvrtc(*other_paths: str) -> ctypes.CDLL:
    """PyTorch's own copy comes first, as it suits the driver wherever PyTorch runs."""
    soname = f"libnvrtc.so.{(torch.version.cuda or '13').partition('.')[0]}"
    wheels = sorted(pathlib.Path(torch.__file__).parent.parent.glob(f"nvidia/*/lib/{soname}"))
    others = [soname, *other_paths, f"/usr/local/cuda/lib64/{soname}"]
    for path in [*wheels, *map(pathlib.Path, others)]:
        try:
            if path.is_absolute():  # NVRTC does not look beside itself for this one.
                for builtins in path.parent.glob("libnvrtc-builtins.so.*.*"):
                    ctypes.CDLL(str(builtins))
            return ctypes.CDLL(str(path))
        except OSError:
            continue
    raise OSError(f"{soname} was not found")


def sce_compile(nvrtc: ctypes.CDLL, source: str, flags: Sequence[str]) -> bytes:
    """Gives a cubin. Raises OSError."""
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, data)
        return data.raw

    try:
        options = (ctypes.c_char_p * len(flags))(*(flag.encode() for flag in flags))
        if nvrtc.nvrtcCompileProgram(program, len(flags), options) != 0:
            log = fetch("ProgramLog").decode(errors="replace").rstrip("\0")
            raise OSError(f"NVRTC cannot compile the kernels: {log[:2000]}")
        return fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
