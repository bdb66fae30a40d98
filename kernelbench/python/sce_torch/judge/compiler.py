"""Compiles kernels.cu for a GPU or for the host, once for each version of its text."""

import ctypes
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import torch

from sce_torch.judge import checksums

SOURCE = Path(__file__).with_name("kernels.cu")


def build_cubin(sm: int, cache_dir: Path) -> Path:
    def build(path: Path) -> None:
        path.write_bytes(_run_nvrtc(f"--gpu-architecture=sm_{sm}"))

    return _cached(cache_dir, f"sm_{sm}-{torch.version.cuda}.cubin", build)


def build_host_library(cache_dir: Path) -> Path:
    def build(path: Path) -> None:
        compiler = next(filter(None, map(shutil.which, ("c++", "g++", "clang++"))), None)
        if compiler is None:
            raise OSError("judging on the CPU needs a C++ compiler; install g++")
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-x", "c++"]
        done = subprocess.run(
            [compiler, *flags, str(SOURCE), "-o", str(path)], capture_output=True, text=True
        )
        if done.returncode != 0:
            raise OSError(f"{compiler} cannot compile {SOURCE}: {done.stderr[:2000]}")

    return _cached(cache_dir, f"{os.uname().machine}.so", build)


def _cached(cache_dir: Path, suffix: str, build: Callable[[Path], None]) -> Path:
    path = cache_dir / f"judge-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:16]}-{suffix}"
    listing = path.with_name(f"{path.name}.sha256")
    if not checksums.are_intact([path], listing):
        cache_dir.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.getpid()}")
        build(partial)
        checksums.record([partial], listing)
        partial.replace(path)
    return path


def _load_nvrtc() -> ctypes.CDLL:
    # PyTorch's own copy comes first, as it suits the driver wherever PyTorch runs.
    soname = f"libnvrtc.so.{(torch.version.cuda or '13').partition('.')[0]}"
    wheels = sorted(Path(torch.__file__).parent.parent.glob(f"nvidia/*/lib/{soname}"))
    others = [soname, os.environ.get("SCE_NVRTC"), f"/usr/local/cuda/lib64/{soname}"]
    for path in map(Path, filter(None, [*wheels, *others])):
        try:
            if path.is_absolute():  # NVRTC does not look beside itself for this one.
                for builtins in path.parent.glob("libnvrtc-builtins.so.*.*"):
                    ctypes.CDLL(str(builtins))
            return ctypes.CDLL(str(path))
        except OSError:
            continue
    raise OSError(f"{soname} was not found; set SCE_NVRTC to its path")


def _run_nvrtc(architecture: str) -> bytes:
    nvrtc = _load_nvrtc()
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), SOURCE.read_bytes(), b"kernels.cu", 0, None, None
    )

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, data)
        return data.raw

    try:
        options = (ctypes.c_char_p * 2)(architecture.encode(), b"--std=c++17")
        if status := nvrtc.nvrtcCompileProgram(program, len(options), options):
            log = fetch("ProgramLog").decode(errors="replace").rstrip("\0")
            raise OSError(f"NVRTC cannot compile {SOURCE} (status {status}): {log[:2000]}")
        return fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
