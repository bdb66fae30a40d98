"""8-bit products, routing and scatters, from the search to the export's answer."""

import pytest
import torch
from eager_twin import assert_like_eager
from small_programs import problem, twins

E4, E5 = "torch.float8_e4m3fn", "torch.float8_e5m2"
WIDE = "out_dtype=torch.bfloat16"
PROGRAMS = {
    "quantize": problem(f"return (x * 40).to({E4}), (x / 900).to({E5}).float()"),
    # By a power of two: PyTorch's devices round other quotients differently, which moves ties.
    "row_scales": problem(
        "scale = x.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / 256; "
        f"return torch._scaled_mm((x / scale).to({E4}), y.T, scale, self.scale, {WIDE})",
        f"randn(16, 160).bfloat16(), randn(32, 160).to({E4})",
        "self.register_buffer('scale', rand(1, 32))",
    ),
    "tensor_scales": problem(
        f"return torch._scaled_mm(x, y.T, self.scale, self.scale, {WIDE})",
        f"randn(16, 48).to({E5}), randn(16, 48).to({E4})",
        "self.register_buffer('scale', rand(()))",
    ),
    "int8": problem(
        "return torch._int_mm(x, y)",
        "*(randint(-128, 128, n, dtype=torch.int8) for n in [(24, 40), (40, 16)])",
    ),
    "route": problem(
        "weights, experts = x.softmax(-1).topk(3); "
        "return torch.zeros_like(x).scatter(1, experts, weights / weights.sum(-1, True)), experts"
    ),
    "dispatch": problem(
        "order = y.flatten().argsort(stable=True); return x[order // 2], order",
        "randn(9, 8), randint(0, 4, (9, 2))",
    ),
    "combine": problem(
        "return x.new_zeros(6, 40).index_add(0, y, x * 2).tanh()",
        "randn(14, 40), randint(0, 6, (14,))",
    ),
    "channels_last": problem(
        "return F.interpolate(x, scale_factor=2.0).relu(), F.max_pool2d(x, 3, 2, 1)",
        "randn(2, 16, 5, 6).bfloat16().contiguous(memory_format=torch.channels_last)",
    ),
    "place": problem(
        "z = x * 2; z[y] = x[:3] + 1; return z.softmax(0)", "randn(8, 33), torch.randperm(8)[:3]"
    ),
}


@pytest.fixture(scope="module")
def run(search):
    return search(PROGRAMS, "--seeds", "1", "--no-rag")


@pytest.mark.parametrize("name", PROGRAMS)
@torch.no_grad()
def test_kernels_give_pytorchs_answer(run, device, name):
    row = run[0][name]
    assert row["status"] in ("verified", "emulated"), row["detail"]
    assert not row["fallback_ops"]
    assert ("byte_operands" in str(row["strategy"])) == (name.endswith("scales") or name == "int8")
    tolerance = {"atol": 0.1, "rtol": 2e-2} if name.endswith("scales") else {}
    assert_like_eager(*twins(run[1](name), device), **tolerance)


def test_results_that_have_their_channels_last_are_written_so(run):
    outputs = run[1]("channels_last")._SCE_KERNELS.program.outputs
    assert [output.strides[1] for output in outputs] == [1, 1]
