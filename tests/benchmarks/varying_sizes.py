"""One search over ranges of sizes, beside a search for each of twelve shapes. It needs a GPU.

python tests/benchmarks/varying_sizes.py FOLDER [FLAG...]    # The flags go to `sce run`.

The program is a decoder layer in bfloat16. No band is tuned at any of the shapes. Each line of the
output is the JSON of one shape, and the last has the geometric means.
"""

import json
import runpy
import statistics
import subprocess
import sys
import warnings
from pathlib import Path

import torch
from wall_clock import loop_ms

LAYER = """
import torch
import torch.nn.functional as F
from torch import nn

batch, length = {}, {}
WIDTH, HEADS, GROUPS, DEPTH, INNER = 1024, 8, 2, 128, 3584

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        heads = (HEADS, GROUPS, GROUPS)
        self.qkv = nn.ModuleList(nn.Linear(WIDTH, n * DEPTH, bias=False) for n in heads)
        self.out = nn.Linear(HEADS * DEPTH, WIDTH, bias=False)
        self.gate, self.up = (nn.Linear(WIDTH, INNER, bias=False) for _ in range(2))
        self.down = nn.Linear(INNER, WIDTH, bias=False)
        self.bfloat16()

    def forward(self, x):
        y = self.before(x)
        q, k, v = (each(y).unflatten(-1, (-1, DEPTH)).transpose(1, 2) for each in self.qkv)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.out(y.transpose(1, 2).flatten(2))
        y = self.after(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))

def get_inputs():
    return [torch.randn(batch, length, WIDTH, dtype=torch.bfloat16)]
"""
RANGES = 'size_ranges = {"batch": range(1, 65), "length": range(1, 4097)}\n'
SHAPES = [(1, 1), (3, 2), (1, 37), (48, 1), (2, 100), (7, 61), (1, 1000), (24, 128)]
SHAPES += [(1, 4096), (5, 1500), (64, 333), (20, 3000)]
ROUNDS, LOOP_MS = 7, 10


def exported(folder, problems, flags):
    """The ModelNew of each."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in problems.items():
        (folder / f"{name}.py").write_text(text)
    files = [f"{name}.py" for name in problems]
    run = ["run", "--problem", *files, "--no-baselines", "--no-rag", "--history", "history"]
    for command in (
        [*run, "--out", "run", "--resume", *flags],
        ["export", "run", "--cubins", "--format", "modelnew"],
    ):
        subprocess.run(["sce", *command], cwd=folder, check=True, stdout=sys.stderr)
    models = []
    for file in sorted((folder / "run" / "export").glob("*.py")):
        module = runpy.run_path(str(file))
        module["_SCE_KERNELS"].use_cubins(file.with_suffix(".cubins"))
        torch.manual_seed(0)
        models.append(module["ModelNew"]().cuda())
    return models


def compare(ranged, single, x):
    """Device time is that of a CUDA graph, which leaves the host's work out."""
    calls = {}
    for label, model in {"ranged": ranged, "single": single}.items():
        torch.testing.assert_close(model(x), ranged(x), atol=0.1, rtol=0.05)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(x)
        calls |= {f"{label}_wall": lambda model=model: model(x), f"{label}_device": graph.replay}
    count = max(2, int(LOOP_MS / loop_ms(calls["single_wall"], 2)))
    rounds = [{label: loop_ms(call, count) for label, call in calls.items()} for _ in range(ROUNDS)]
    times_ms = {label: statistics.median(each[label] for each in rounds) for label in calls}
    ratios = {k: times_ms[f"ranged_{k}"] / times_ms[f"single_{k}"] for k in ("wall", "device")}
    return ratios | {"ms": times_ms}


@torch.no_grad()
def main():
    folder, *flags = sys.argv[1:]
    warnings.filterwarnings("error", "PyTorch runs")
    (ranged,) = exported(Path(folder, "ranged"), {"layer": LAYER.format(4, 512) + RANGES}, flags)
    problems = {f"layer_{i:02}": LAYER.format(*shape) for i, shape in enumerate(SHAPES)}
    rows = []
    for shape, single in zip(
        SHAPES, exported(Path(folder, "single"), problems, flags), strict=True
    ):
        x = torch.randn(*shape, 1024, dtype=torch.bfloat16, device="cuda")
        rows.append(compare(ranged, single, x))
        print(json.dumps({"shape": shape} | rows[-1]), flush=True)
    means = {k: statistics.geometric_mean(row[k] for row in rows) for k in ("wall", "device")}
    print(json.dumps(means))


if __name__ == "__main__":
    main()
