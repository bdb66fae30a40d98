"""Runs the kernels of an exported Python file on CPU tensors, through the emulator."""

import ctypes
import functools
import hashlib
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from checkout import BUILD, ROOT
from stand_in_driver import StandInDriver

from sce_judge.device import Cpu
from sce_judge.runner import Runner
from sce_runtime.formulas import SceSizes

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
        whole = exported._SCE_KERNELS
        for kernels in getattr(whole, "bands", getattr(whole, "parts", [whole])):
            kernels.program.gpu, kernels.cubin = EmulatedGpu(kernels), b""
        run = exported.SceProgram.run

        def noting_sizes(program, *arguments, **named):
            program.gpu.sizes = program._sizes
            return run(program, *arguments, **named)

        exported.SceProgram.run = noting_sizes
    return exported


class EmulatedGpu(StandInDriver):
    """Takes the place of a loaded export's SceGpu, beneath its real launcher."""

    def __init__(self, kernels):
        super().__init__()
        self._kernels, self.sizes = kernels, SceSizes()
        steps = kernels.program.preparation + kernels.program.steps
        self._launches = [step["launch"] for step in steps if "launch" in step]
        self._numbers = itertools.cycle(range(len(self._launches)))

    def architecture(self, device):
        return self._kernels.sm

    def function(self, module, entry):
        """Launches are loaded in order, and each gets a number of its own."""
        number = next(self._numbers)
        assert self._launches[number]["entry"] == entry
        return 1 + number

    def parameter_count(self, function):
        launch = self._launches[function - 1]
        return len(launch["buffers"]) + len(launch.get("sizes", ()))

    def execute(self, function, arguments, blocks):
        _, device, runner = _machine()
        launch, buffers = self._launches[function - 1], self._kernels.program.buffers
        number = ctypes.c_int(function - 1)
        count = len(launch["buffers"])
        addresses, symbols = arguments[:count], [ctypes.c_int64(n).value for n in arguments[count:]]
        sizes = [4, *(self.sizes.value(buffers[buffer].size_bytes) for buffer in launch["buffers"])]
        places = list(zip([ctypes.addressof(number), *addresses], sizes, strict=True))
        offsets = list(itertools.accumulate((n + -n % 256 for n in sizes[:-1]), initial=0))
        start = device.view(0, 1).data_ptr()
        for (address, size), offset in zip(places, offsets, strict=True):
            ctypes.memmove(start + offset, address, size)
        alone = launch | {"binary": str(self._library), "buffers": list(range(len(sizes)))}
        alone |= {"blocks": blocks, "sizes": symbols}
        program = {
            "buffers": [{"role": "output", "type": "uint8", "elements": size} for size in sizes],
            "steps": [{"launch": alone}],
        }
        request = {"launches": [0], "offsets": offsets, "first": False, "time_steps": False}
        runner.run(json.dumps(program), request, timeout_s=120)
        for (address, size), offset in zip(places, offsets, strict=True):
            ctypes.memmove(address, start + offset, size)

    @functools.cached_property
    def _library(self):
        entries = [launch["entry"] for launch in self._launches]
        cases = "".join(
            f"\n  case {number}: return sce::emulation::call_kernel("
            f"sce::generated_{entry.rpartition('_')[2]}::{entry}, buffers + 1);"
            for number, entry in enumerate(entries)
        )
        text = _with_host_models(self._kernels.source) + ENTRY.format(cases=cases)
        library = Path(_machine()[0].name, hashlib.sha256(text.encode()).hexdigest() + ".so")
        if not library.exists():
            flags = [*FLAGS, f"-DSCE_SM={self._kernels.sm}", f"-I{ROOT}"]
            subprocess.run(["g++", *flags, "-", "-o", library], input=text.encode(), check=True)
        return library
