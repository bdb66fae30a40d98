"""`sce run --backward`, which holds gradients to autograd, and the operator that it exports."""

import copy
import subprocess

import pytest
import torch
from checkout import SCE
from emulated_gpu import load_export

ATTENTION = """
import torch
import torch.nn.functional as F

class Model(torch.nn.Module):
    def forward(self, query, key, value):
        return F.scaled_dot_product_attention(query, key, value, {settings}=True)

def get_inputs():
    return [torch.randn(1, *shape, dtype=torch.bfloat16) for shape in {shapes}]
"""
GATED = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(72)

    def forward(self, x):
        gate, up = x.chunk(2, -1)
        return self.norm(gate.sigmoid() * up)

def get_inputs():
    return [torch.randn(70, 144)]
"""
FLAGS = ("--backward", "--seeds", "1", "--target", "h100")


@pytest.mark.parametrize(
    ("settings", "shapes"),
    [
        ("is_causal", [(1, 200, 64)] * 3),
        pytest.param(
            "enable_gqa", [(2, 70, 128), *[(1, 150, 128)] * 2], marks=pytest.mark.thorough
        ),
    ],
)
def test_attentions_gradients_are_one_kernel_at_ragged_lengths(search, settings, shapes):
    rows, _ = search({"heads": ATTENTION.format(settings=settings, shapes=shapes)}, *FLAGS)
    assert {row["status"] for row in rows.values()} <= {"verified", "emulated"}
    row = rows["heads_backward"]
    assert "autograd" in row["draws"] and "fused_gradients" in row["strategy_text"]


@pytest.mark.filterwarnings("error:.*PyTorch")
def test_the_exported_operator_trains_inside_torch_compile(search, device):
    rows, load = search({"gated": GATED}, *FLAGS)
    assert "column_tile" in rows["gated_backward"]["strategy_text"]
    subprocess.run(
        [SCE, "export", load.run, "--format", "operator", "--out", load.run / "operator"]
    )
    (file,) = (load.run / "operator").glob("*.py")
    exported = load_export(file)
    fast, eager = exported.ModelNew().to(device), exported.Model().to(device)
    eager.load_state_dict(copy.deepcopy(fast.state_dict()))
    x = torch.randn(70, 144, device=device, requires_grad=True)
    compiled = torch.compile(fast, backend="aot_eager", fullgraph=True)
    ours, theirs = (
        torch.autograd.grad(model(x).sin().sum(), [x, *model.parameters()])
        for model in (compiled, eager)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
