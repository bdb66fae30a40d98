"""Programs whose anchors PyTorch runs, between native kernels."""

import pytest
from eager_twin import assert_like_eager
from small_programs import problem, twins

PROGRAMS = {
    "layers": problem(
        "for layer in self.layers: x = layer(x).tanh() + x; return x.softmax(1)",
        init="self.layers = nn.ModuleList(nn.Linear(33, 33) for _ in range(4))",
    ),
    "channels_last": problem(
        "return self.conv(self.conv(x * 2).relu()).contiguous()",
        "randn(2, 8, 6, 6).to(memory_format=torch.channels_last)",
        "self.conv = nn.Conv2d(8, 8, 3, padding=1).to(memory_format=torch.channels_last)",
    ),
    "attention": problem(
        "q, k, v = (t.view(2, 9, -1, 8).transpose(1, 2) for t in x.sin().split([32, 16, 16], -1)); "
        "y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True); "
        "return y.transpose(1, 2).flatten(2) * 2",
        "randn(2, 9, 64)",
    ),
}


@pytest.fixture(scope="module")
def run(search, tmp_path_factory):
    strategy = tmp_path_factory.mktemp("strategy") / "all.txt"
    anchors = ", ".join(f"anchor_{tensor}=1" for tensor in range(100))
    strategy.write_text(f"partition: in_pytorch({anchors}); contract:; conv:; attention:")
    return search(PROGRAMS, "--precision", "torch", "--seeds", "0", "--strategy", strategy)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_export_does_what_pytorch_does(run, device, name):
    rows, load = run
    assert rows[name]["status"] in ("verified", "emulated"), rows[name]["detail"]
    assert rows[name]["fallback_ops"]
    assert_like_eager(*twins(load(name), device), atol=5e-3, rtol=5e-3)


@pytest.mark.parametrize(
    ("name", "owners"), [("layers", "pnpnpnpnp"), ("channels_last", "npnpn"), ("attention", "npn")]
)
def test_the_result_says_whose_each_region_is_and_no_view_is_copied(run, name, owners):
    assert "".join(region["implementation"][0] for region in run[0][name]["regions"]) == owners


def test_pytorchs_results_stay_where_they_are_and_are_let_go(run):
    roles = [buffer.role for buffer in run[1]("layers")._SCE_KERNELS.program.buffers]
    assert roles.count("returned") == 1
