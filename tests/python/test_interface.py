"""sce.optimize and the backend of torch.compile. With SCE_TEST_GPU=1 the kernels are run too."""

import os
import runpy

import pytest
import torch
from checkout import SCE

import sce as interface
from sce.tracing import as_problem

DEVICE = "cuda" if os.environ.get("SCE_TEST_GPU") else "cpu"

pytestmark = pytest.mark.filterwarnings("ignore:PyTorch runs this call, since input0 is not on")


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = torch.nn.BatchNorm1d(24), torch.nn.Dropout()

    def forward(self, x, scale=2.0):
        y = self.drop(self.norm(x)).clamp(max=float("inf")) * scale
        return {"y": y + torch.arange(24, device=x.device), "rows": len(x)}


@pytest.fixture
def flags(tmp_path, monkeypatch):
    monkeypatch.setenv("SCE_PROGRAM", str(SCE))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    return ["--epochs", "0", "--seeds", "1", "--history", str(tmp_path / "history")]


@torch.no_grad()
def test_a_module_is_optimized_once_and_follows_its_weights(flags, monkeypatch):
    block, x = Block().to(DEVICE).eval(), torch.randn(24, 9, device=DEVICE).t()
    fast = interface.optimize(block, (x, 3.0), flags)
    assert fast.result["status"] == ("verified" if DEVICE == "cuda" else "emulated")
    assert not fast.result["fallback_ops"]

    monkeypatch.setenv("SCE_PROGRAM", "false")
    fast = interface.optimize(block, (x, 3.0), flags)
    block.norm.weight.uniform_()
    torch.testing.assert_close(fast(x, 3.0), block(x, 3.0))
    for arguments in [(x, 4.0), (x[:5], 3.0)]:
        with pytest.warns(match="not like the example"):
            torch.testing.assert_close(fast(*arguments), block(*arguments))
    with torch.enable_grad(), pytest.warns(match="gradients"):
        assert fast(x, 3.0)["y"].requires_grad
    with pytest.raises(interface.SceError, match="`sce run` failed"):
        interface.optimize(block, (x, 4.0), flags)


@pytest.mark.parametrize("training", ["norm", "drop"])
def test_a_module_that_is_training_is_refused(flags, training):
    block = Block().eval()
    getattr(block, training).train()
    with pytest.raises(interface.SceError, match="eval"):
        interface.optimize(block, torch.randn(9, 24), flags)


@torch.no_grad()
def test_torch_compile_searches_each_graph(flags, tmp_path):
    layer, x = torch.nn.LayerNorm(24).to(DEVICE), torch.randn(9, 24, device=DEVICE)
    fast = torch.compile(layer, backend=interface.backend, options={"flags": flags})
    torch.testing.assert_close(fast(x), layer(x))
    assert len(list(tmp_path.glob("my cache/sce/modules/*/export/*_op.py"))) == 1


def test_the_problem_file_stands_alone(tmp_path):
    def function(table, labels, mask):
        return [table[labels].masked_fill(mask, -torch.inf).max(1)[0] * torch.tensor([1.0, 2, 3])]

    tensors = [torch.randn(1, 4).expand(7, 4), torch.tensor([6, 0, 2]), torch.eye(3, 4).bool()]
    (tmp_path / "problem.py").write_text(as_problem(function, tensors))
    problem = runpy.run_path(str(tmp_path / "problem.py"))
    drawn = problem["get_inputs"]()
    assert [(t.stride(), t.dtype) for t in drawn] == [(t.stride(), t.dtype) for t in tensors]
    torch.testing.assert_close(problem["Model"]()(*drawn), function(*drawn))
