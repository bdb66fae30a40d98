"""What a call costs its caller, beside PyTorch in the same run. It needs a GPU.

python tests/benchmarks/call_overhead.py [FOLDER]    # With the sce package installed.

A folder keeps the search for the next time.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch
from loading import load

import sce
from sce.program import find_program

PROBLEM = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        {init}

    def forward(self, x):
        {forward}

def get_inputs():
    return [torch.randn({shape})]
"""
LAYERS = "nn.Sequential(*(m for _ in range(8) for m in (nn.Linear(256, 256), nn.ReLU())))"
PROGRAMS = {
    "softmaxes": (
        "pass",
        "for _ in range(50): x = (x.softmax(0) * 3).softmax(1) * 3\n        return x",
        "64, 64",
    ),
    "cache_row": (
        "self.register_buffer('cache', torch.zeros(64, 16384, 128))",
        "self.cache[:, 100] = x\n        return x * 2",
        "64, 128",
    ),
    "relu": ("pass", "return x.relu()", "32, 256"),
    "mlp": (f"self.layers = {LAYERS}", "return self.layers(x)", "32, 256"),
}
SEARCH = ["--epochs", "0", "--seeds", "4", "--no-baselines", "--own-kernels", "--precision", "tf32"]
COMPILED = ("relu", "mlp")  # These are also given to sce.optimize and torch.compile.
CALLS, ROUNDS, REPLAYED = 40, 21, 8


def time_us(functions, x):
    """For each, the host's time to queue a call, and the wall time of a call in a loop.

    They take turns, since the speed of a shared host drifts.
    """
    samples = {label: [] for label in functions}
    for _ in range(ROUNDS):
        for label, function in functions.items():
            function(x)
            torch.cuda.synchronize()
            began_s = time.perf_counter()
            for _ in range(CALLS):
                function(x)
            queued_s = time.perf_counter()
            torch.cuda.synchronize()
            ends_s = (queued_s, time.perf_counter())
            samples[label].append([(end_s - began_s) * 1e6 / CALLS for end_s in ends_s])
    return {
        label: [*map(statistics.median, zip(*each, strict=True))] for label, each in samples.items()
    }


def kernels_us(function, x):
    """The device's time for a call, with the host out of the way."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(REPLAYED):
            function(x)
    return time_us({"": lambda _: graph.replay()}, x)[""][1] / REPLAYED


def launcher_of(program, call):
    """Repeats only the launcher's part of `call`, which is the driver's work."""
    steps, seen = program.load(torch.cuda.current_device())[1], []
    launch, steps.launch, program._direct = steps.launch, lambda *given: seen.append(given), None
    result = call()
    steps.launch, program._direct = launch, None
    return lambda _: (launch(*seen[0]), result)


def compare(name, file):
    exported = vars(load(file))
    with torch.device("cuda"):
        eager, ours, (x,) = exported["Model"](), exported["ModelNew"](), exported["get_inputs"]()
    ours.load_state_dict(eager.state_dict())
    contenders = {"export": ours, "eager": eager}
    if name in COMPILED:
        torch.compiler.reset()
        contenders["sce.optimize"] = sce.optimize(eager, x, SEARCH)
        contenders["torch.compile"] = torch.compile(eager)
        contenders["reduce-overhead"] = torch.compile(eager, mode="reduce-overhead")
    program = exported["_SCE_KERNELS"].program
    print(f"{name}, {len(program.steps)} launches: host and wall µs")
    row = "  {:<16} {:>8.1f} {:>8.1f}"
    for function in contenders.values():
        for _ in range(4):
            torch.testing.assert_close(function(x), eager(x), atol=1e-3, rtol=1e-2)
    contenders["launcher alone"] = launcher_of(program, lambda: ours(x))
    for label, times_us in time_us(contenders, x).items():
        print(row.format(label, *times_us))
    print(row.format("kernels alone", 0, kernels_us(ours, x)), flush=True)


@torch.no_grad()
def main():
    warnings.filterwarnings("error", "PyTorch runs")
    torch.backends.cuda.matmul.allow_tf32 = True
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(*sys.argv[1:2] or [temporary])
        folder.mkdir(exist_ok=True)
        files = [Path(folder, f"{name}.py") for name in PROGRAMS]
        for file, (init, forward, shape) in zip(files, PROGRAMS.values(), strict=True):
            file.write_text(PROBLEM.format(init=init, forward=forward, shape=shape))
        run, program = Path(folder, "run"), find_program()
        if not (run / "export").exists():
            subprocess.run([program, "run", "--problem", *files, "--out", run, *SEARCH], check=True)
            subprocess.run([program, "export", run, "--format", "modelnew"], check=True)
        for name, file in zip(PROGRAMS, sorted((run / "export").glob("*.py")), strict=True):
            compare(name, file)


if __name__ == "__main__":
    main()
