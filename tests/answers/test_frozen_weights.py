"""With --frozen-weights, work on weights runs once, and an export keeps a snapshot of them."""

import gc
import subprocess

import pytest
import torch
from checkout import SCE
from eager_twin import assert_like_eager
from small_programs import problem, twins

PROGRAMS = {
    "conv_norm": problem(
        "return self.norm(self.conv(x)).relu()",
        "randn(2, 16, 10, 10)",
        "self.conv, self.norm = nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32); self.eval(); "
        "[t.data.uniform_(0.5, 2) for t in self.norm.state_dict().values() if t.dim()]",
    ),
    "projections": problem(
        "return self.q(x) * self.k(x).sigmoid() + self.v(x)",
        "randn(2, 40, 64)",
        "self.q, self.k, self.v = (nn.Linear(64, 48, bias=b) for b in (True, False, True))",
    ),
    "tied": problem(
        "return torch.cat([self.first.expand(4, -1, -1), self.table(x)], 1) @ self.table.weight.T",
        "randint(0, 20, (4, 5))",
        "self.table, self.first = nn.Embedding(20, 4), randn(9)[3:7].view(1, 1, 4)",
    ),
    "weights_alone": problem(
        "self.count += 1; w = self.w.softmax(1).logcumsumexp(0); "
        "return torch.cat([w[:1], x]) * self.count + w.sum(0), w + 1",
        init="self.w = nn.Parameter(randn(5, 33)); self.register_buffer('count', torch.ones(()))",
    ),
}
TOLERANCES = {"atol": 5e-3, "rtol": 5e-3}


@pytest.fixture(scope="module")
def run(search, tmp_path_factory):
    strategy = tmp_path_factory.mktemp("strategy") / "joined.txt"
    strategy.write_text(
        "partition: join_projections; contract: tensor_cores pack_a pack_b; "
        "conv: tensor_cores halo_tile; row:"
    )
    flags = ["--frozen-weights", "--precision", "tf32", "--seeds", "0", "--strategy", strategy]
    return search(PROGRAMS, *flags)


def entries(steps):
    return [
        step["launch"]["entry"].rpartition("_")[0] if "launch" in step else step["fallback"]["op"]
        for step in steps
    ]


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_model_keeps_the_weights_of_its_first_call(run, device, name):
    rows, load = run
    assert rows[name]["status"] in ("verified", "emulated"), rows[name]["detail"]
    assert rows[name]["frozen_weights"]
    exported = load(name)
    fast, eager, draw = twins(exported, device)
    assert_like_eager(fast, eager, draw, calls=1, **TOLERANCES)
    other, other_eager, _ = twins(exported, device)
    for model in (fast, other, other_eager):
        for weight in model.parameters():
            weight.data.mul_(-0.5)
    with torch.no_grad():
        for arguments in (draw(), draw()):
            torch.testing.assert_close(fast(*arguments), eager(*arguments), **TOLERANCES)
        torch.testing.assert_close(other(*arguments), other_eager(*arguments), **TOLERANCES)

    snapshots = exported._SCE_KERNELS.program._prepared
    assert len(snapshots) == 2
    del model, weight, fast, other
    gc.collect()
    assert not snapshots


def test_no_call_packs_weights_or_folds_a_norm(run):
    exported = run[1]("conv_norm")._SCE_KERNELS
    assert "sce_pack_conv_weights" in entries(exported.program.preparation)
    calls = ["sce_clear_buffers", "sce_tensor_conv", "sce_scalar_matmul"]
    assert entries(exported.program.steps) == calls
    regions = exported.source.split("\n// Region ")[1:]
    assert not any("rsqrt" in text for text in regions if "tensor_conv" in text)


def test_projections_of_one_input_are_one_product(run):
    regions = run[0]["projections"]["regions"]
    assert [each["kind"] for each in regions if not each.get("runs_once")] == ["contract", "map"]
    assert "sce_pack_operands" in entries(run[1]("projections")._SCE_KERNELS.program.preparation)


def test_pytorchs_work_on_weights_runs_once_too(run):
    program = run[1]("weights_alone")._SCE_KERNELS.program
    assert "aten.logcumsumexp.default" in entries(program.preparation)
    assert all("launch" in step for step in program.steps)


def test_a_weight_beyond_float16_still_takes_the_wide_kernel(run, device):
    fast, eager, draw = twins(run[1]("projections"), device)
    for model in (fast, eager):
        model.v.weight.data[3] *= 1e7
    with torch.no_grad():
        for arguments in (draw(), draw()):
            wanted = eager(*arguments)
            assert (fast(*arguments) - wanted).norm() < 1e-3 * wanted.norm()


def test_the_cuda_export_prepares_in_a_function_of_its_own(run, tmp_path):
    command = [SCE, "export", run[1].run, "--format", "cuda", "--problems", "2", "--out", tmp_path]
    subprocess.run(command, check=True)
    header = (tmp_path / "sce_002_projections.h").read_text()
    prepare, call = (line for line in header.splitlines() if line.startswith("const char*"))
    assert "q_weight" in prepare and "input0" not in prepare
    assert "input0" in call and "weight" not in call and "void* prepared" in call
