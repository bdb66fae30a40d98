"""Runs the kernels of an exported Python file on CPU tensors, through the emulator."""

import ctypes
import functools
import hashlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from checkout import BUILD, ROOT

from sce_torch.judge.device import Cpu
from sce_torch.judge.runner import Runner

ON_GPU = bool(os.environ.get("SCE_TEST_GPU"))
FLAGS = ["-xc++", "-std=c++20", "-O1", "-w", "-shared", "-fPIC", "-nostdlib", "-fvisibility=hidden"]
FLAGS += ["-fno-strict-aliasing", "-fwrapv", "-fno-math-errno", "-fno-threadsafe-statics"]
FLAGS += ["-fno-rtti", "-DSCE_EMULATE"]
ARENA_BYTES = 64 << 20
# The first buffer says which kernel to call.
ENTRY = """
extern "C" __attribute__((visibility("default"))) void sce_emulator_entry(
    sce::emulation::Runtime* runtime, void* const* buffers) {{
  sce::emulation::runtime = runtime;
  switch (*static_cast<const int*>(buffers[0])) {{{cases}}}
}}
"""


@functools.cache
def _machine():
    folder = tempfile.TemporaryDirectory()
    device = Cpu(Path(folder.name))
    device.resize_arena(ARENA_BYTES)
    runner = Runner([str(BUILD / "bin" / "sce-runner"), "{}"], device.inherited_fds)
    runner.use_arena(device.arena_address())
    return folder, device, runner


def _with_host_models(source):
    """An export inlines only the GPU's side of each header, so this includes them instead."""
    headers = [
        path
        for path in sorted((ROOT / "strategy").rglob("*.cuh"))
        if path.read_text().partition("#pragma once")[0] in source
    ]
    includes = "".join(f'#include "{path.relative_to(ROOT)}"\n' for path in headers)
    return includes + source[source.find("\n// Region ") :]


def load_export(file):
    """As a module whose kernels really run: with SCE_TEST_GPU=1 on the GPU, else on CPU tensors."""
    spec = importlib.util.spec_from_file_location(file.stem, file)
    sys.modules[file.stem] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return equipped(module)


def equipped(exported):
    if not ON_GPU:
        EmulatedGpu(exported)
    return exported


class EmulatedGpu:
    """Stands in for the GPU of a loaded export."""

    def __init__(self, exported):
        self._kernels = kernels = exported._SCE_KERNELS
        self._entries = [step["entry"] for step in kernels.plan["steps"] if "entry" in step]
        kernels.unfit = lambda device: ""
        kernels._stream = lambda device: 0
        kernels._functions = lambda ordinal: {name: i for i, name in enumerate(self._entries)}
        kernels._launch = self._launch

    @functools.cached_property
    def _library(self):
        cases = "".join(
            f"\n  case {number}: return sce::emulation::call_kernel("
            f"sce::generated_{entry.rpartition('_')[2]}::{entry}, buffers + 1);"
            for number, entry in enumerate(self._entries)
        )
        text = _with_host_models(self._kernels.source) + ENTRY.format(cases=cases)
        library = Path(_machine()[0].name, hashlib.sha256(text.encode()).hexdigest() + ".so")
        if not library.exists():
            flags = [*FLAGS, f"-DSCE_SM={self._kernels.plan['sm']}", f"-I{ROOT}"]
            subprocess.run(["g++", *flags, "-", "-o", library], input=text.encode(), check=True)
        return library

    def _launch(self, number, step, buffers, stream):
        _, device, runner = _machine()
        tensors = [
            torch.tensor([number], dtype=torch.int32),
            *(buffers[i] for i in step["buffers"]),
        ]
        described, offset = [], 0
        for tensor in tensors:
            described.append(
                {
                    "name": "",
                    "role": "output",
                    "type": "uint8",
                    "bytes": tensor.nbytes,
                    "offset": offset,
                }
            )
            ctypes.memmove(device.view(offset, 1).data_ptr(), tensor.data_ptr(), tensor.nbytes)
            offset += tensor.nbytes + -tensor.nbytes % 256
        launch = step | {"binary": str(self._library), "buffers": list(range(len(tensors)))}
        request = {"buffers": described, "launches": [launch], "first": False, "time_steps": False}
        runner.run(request, timeout_s=120)
        for tensor, buffer in zip(tensors, described, strict=True):
            start = device.view(buffer["offset"], 1).data_ptr()
            ctypes.memmove(tensor.data_ptr(), start, tensor.nbytes)
