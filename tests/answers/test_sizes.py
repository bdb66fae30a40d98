"""One search over ranges of sizes, and its export against PyTorch at sizes that it never saw."""

import functools
import json
import random
import re
import subprocess
import warnings

import pytest
import torch
from checkout import SCE
from emulated_gpu import load_export

from sce_torch.export_graph import export_graph
from sce_torch.problem import ProblemError
from sce_torch.problem import load as load_problem

TEMPLATE = """
import torch
import torch.nn.functional as F
from torch import nn

b, n, alpha = 3, 20, 0.5
size_ranges = {ranges}
{products}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self, x, y=None, z=None):
        {body}

def get_inputs():
    return [{inputs}]
"""
BOTH = '{"b": range(1, 6), "n": range(1, 141)}'
HALF = "dtype=torch.bfloat16"
HEADS = f"torch.randn(b, 2, n, 64, {HALF})"


def problem(body, inputs, layer="None", ranges=BOTH, products="size_products = [300]"):
    return TEMPLATE.format(**locals())


PROGRAMS = {
    "norm": problem(
        "return self.layer(x).softmax(1).transpose(1, 2), x.mean((0, 1)), x.cumsum(1)",
        "torch.randn(b, n, 24)",
        "nn.LayerNorm(24)",
        products="size_products = [16, 300]",
    ),
    "tensor_cores": problem(
        "attend, k = F.scaled_dot_product_attention, torch.cat([y, z], 2); "
        "return self.layer(attend(x, y, y, is_causal=True)), attend(z, k, k), k",
        f"{HEADS}, {HEADS}, torch.randn(b, 2, 1, 64, {HALF})",
        "nn.Linear(64, 72).bfloat16()",
    ),
    "convolution": problem(
        "return F.max_pool2d(self.layer(x).relu(), 2)",
        "torch.randn(b, 8, 6, 6)",
        "nn.Conv2d(8, 16, 3, padding=1)",
        '{"b": range(1, 6)}',
    ),
    "cache": problem(
        "y[:, z : z + 1] = x; v = y[:, : z + 1]; "
        "return (v @ v.mT / z) @ v, torch.linalg.det(v.unflatten(2, (2, 2, 2)))[:, 1:], z + 1",
        "torch.randn(b, 1, 8), torch.randn(b, 150, 8), n",
    ),
    "scalars": problem(
        "return F.layer_norm(x.view(-1, 4), [4], eps=y) * (1 - y) / x.shape[0] ** 0.5",
        "torch.randn(n), alpha",
        ranges='{"n": range(4, 141, 4), "alpha": float}',
    ),
}
TECHNIQUES = {"tensor_cores": "split_keys", "convolution": "tensor_cores"}
REFUSED = {
    "branch": (
        problem("return x + 1 if x.shape[0] == 4 else x * 2", "torch.randn(b, n)"),
        "branch.py:16: cannot be exported: it branches on `b == 4`",
    ),
    "plain": (problem("return sum(x[i] for i in range(len(x)))", "torch.randn(b, n)"), "of `b`"),
    "global": (problem("return x / n", "torch.randn(b, n)"), "reads the global `n`"),
    "unused": (problem("return x + 1", "torch.randn(b)"), "no argument or shape tells `n`"),
    "outside": (problem("return x", "", ranges='{"n": range(1, 9)}'), "the file's own value, 20"),
    "step": (problem("return x", "", ranges='{"n": range(2, 30, 3)}'), "multiple of its step"),
}
CALLER = """
#include <stdio.h>
#include "sce_001_norm.h"
int main() {
  const auto takes = sce_001_norm_takes;
  printf("%d %d %d %d", takes(1, 1), takes(5, 60), takes(5, 61), takes(0, 8));
}
"""


@pytest.fixture(scope="module")
def searched(search):
    @functools.cache
    def run(name):
        precision = "tf32" if name == "convolution" else "strict"
        return search({name: PROGRAMS[name]}, "--seeds", "1", "--precision", precision)

    return run


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.thorough] * (name in ("cache", "convolution")))
        for name in PROGRAMS
    ],
)
def test_an_export_gives_pytorchs_answers_at_any_size_in_its_ranges(searched, device, name):
    rows, load = searched(name)
    assert rows[name]["status"] in ("verified", "emulated"), rows[name]["detail"]
    assert TECHNIQUES.get(name, "") in rows[name]["strategy_text"]
    exported = load(name)
    assert bool(exported.SCE_FALLBACKS) == (name == "cache")
    torch.manual_seed(0)
    model, generator = exported.ModelNew().to(device), random.Random(1)
    for _ in range(4):
        exported.b, exported.n = generator.randint(1, 4), generator.choice([2, 7, 35, 64, 67])
        exported.n += -exported.n % 4 * (name == "scalars")
        exported.alpha = generator.random()
        with torch.device(device):
            given = exported.get_inputs()
        copies = [each.clone() if torch.is_tensor(each) else each for each in given]
        with torch.no_grad(), warnings.catch_warnings(action="error"):
            got, expected = model(*given), exported.Model.forward(model, *copies)
        limit = 3e-2 if given[0].dtype == torch.bfloat16 else 2e-3
        torch.testing.assert_close((got, given), (expected, copies), atol=limit, rtol=limit)
    exported.b = exported.n = 144
    with torch.no_grad(), torch.device(device), pytest.warns(match="outside the ranges"):
        model(*exported.get_inputs())


def test_a_size_at_which_pytorch_takes_another_way_is_checked(search):
    rows, _ = search({"short": problem("return x[:, :37] * 2, x.squeeze()", "torch.randn(b, n)")})
    assert rows["short"]["status"] == "failed" and rows["short"]["detail"].startswith('at {"b":')


def test_every_format_carries_the_bands(searched, device):
    _, load = searched("norm")
    rows = json.loads((load.run / "results.json").read_text())["problems"]
    assert len(rows) == 2
    for form in ("cuda", "operator"):
        subprocess.run([SCE, "export", load.run, "--format", form], check=True)
    folder = load.run / "export"
    (folder / "caller.cu").write_text(CALLER)
    sources = [file.name for file in folder.glob("*.cu")]
    subprocess.run(["nvcc", "-arch=sm_90a", *sources, "-o", "caller"], cwd=folder, check=True)
    assert subprocess.check_output([folder / "caller"], text=True) == "1 1 0 0"

    exported = load_export(folder / "sce_001_norm_op.py")
    model = exported.ModelNew().to(device)
    compiled = torch.compile(model, backend="aot_eager", dynamic=True, fullgraph=True)
    for sizes in [(2, 3), (4, 51)]:
        x = torch.randn(*sizes, 24, device=device)
        with torch.no_grad(), torch.profiler.profile() as profile:
            got = compiled(x)
        assert "sce::sce_001_norm" in {event.name for event in profile.events()}
        torch.testing.assert_close(got, exported.Model.forward(model, x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", REFUSED)
def test_a_program_that_cannot_take_its_ranges_is_told_why(tmp_path, name):
    text, cause = REFUSED[name]
    (tmp_path / f"{name}.py").write_text(text)
    with pytest.raises(ProblemError, match=re.escape(cause)):
        export_graph(load_problem({"file": str(tmp_path / f"{name}.py")}))
