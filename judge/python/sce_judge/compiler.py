"""Compiles kernels.cu for a GPU or for the host, once for each version of its text."""

import ctypes
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import torch

from sce_judge import checksums
from sce_runtime.nvrtc import sce_compile, sce_load_nvrtc

SOURCE = Path(__file__).with_name("kernels.cu")


def build_cubin(sm: int, cache_dir: Path) -> Path:
    def build(path: Path) -> None:
        flags = [f"--gpu-architecture=sm_{sm}", "--std=c++17"]
        path.write_bytes(sce_compile(load_nvrtc(), SOURCE.read_text("utf-8"), flags))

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


def load_nvrtc() -> ctypes.CDLL:
    try:
        return sce_load_nvrtc(*filter(None, [os.environ.get("SCE_NVRTC")]))
    except OSError as error:
        raise OSError(f"{error}; set SCE_NVRTC to its path") from None
