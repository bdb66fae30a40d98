"""PyTorch's own layers through sce.optimize, against eager."""

import copy

import pytest
import torch
from eager_twin import assert_like_eager
from torch import nn

import sce


class Layers(nn.Module):
    """Several at once, since each search takes seconds to start."""

    def __init__(self):
        super().__init__()
        self.norm, self.pool = nn.RMSNorm(4), nn.AdaptiveAvgPool2d(1)
        self.gru, self.lstm = nn.GRU(4, 4), nn.LSTM(4, 4)

    def forward(self, x, image, mask):
        masked = (x + mask).softmax(-1)
        return self.norm(x), self.pool(image), self.gru(x)[0], self.lstm(x)[0], masked


def test_norms_pools_recurrent_layers_and_masks(flags, device):
    def draw():
        mask = torch.tensor([0, 0, 0, torch.finfo().min]).expand(3, 2, 4).clone()
        image = torch.randn(2, 4, 3, 3).to(memory_format=torch.channels_last)
        return [tensor.to(device) for tensor in (torch.randn(3, 2, 4), image, mask)]

    layers = Layers().to(device).eval()
    fast = sce.optimize(layers, draw(), flags)
    assert fast.result["status"] in ("verified", "emulated")
    assert_like_eager(fast, copy.deepcopy(layers), draw, atol=1e-3, rtol=1e-3)


@pytest.mark.thorough
def test_a_transformer_is_verified_and_reported_by_layer(flags, device):
    dtype = torch.bfloat16

    def draw():
        return [torch.randn(2, 8, 16, device=device, dtype=dtype)]

    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).to(device, dtype).eval()
    fast = sce.optimize(model, draw(), flags)
    assert fast.result["status"] in ("verified", "emulated") and not fast.result["fallback_ops"]
    rows = {row.split()[0]: row for row in sce.report(fast).splitlines()[1:]}
    assert rows.keys() == {"layers.0", "layers.1"}
    assert all("native contract, native attention" in row for row in rows.values())
    floors_ms = [layer.floor_ms for layer in fast._sce_calls.first.layers]
    assert min(floors_ms) > 0 and sum(floors_ms) >= fast.result["floor_ms"]
    assert_like_eager(fast, copy.deepcopy(model), draw, atol=5e-2, rtol=5e-2)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm = nn.Linear(16, 16), nn.LayerNorm(16)

    def forward(self, x):
        y = self.project(self.norm(x))
        with torch.autocast(x.device.type, enabled=False):
            exact = x @ x.mT * torch.tensor([1.0, 2.0], device=x.device)[:, None, None]
        heads = y.unsqueeze(1)
        return nn.functional.scaled_dot_product_attention(heads, heads, heads), y + x, exact


@pytest.mark.thorough
def test_autocast_gives_pytorchs_types(flags, device):
    def draw():
        return [torch.randn(2, 8, 16, device=device)]

    model = Mixed().to(device)
    fast = torch.compile(model, backend=sce.backend, options={"flags": flags})
    with torch.autocast(device.type, torch.bfloat16):
        assert_like_eager(fast, model, draw, atol=3e-2, rtol=3e-2)
        (x,) = draw()
        torch.testing.assert_close(fast(x)[2], model(x)[2], atol=1e-4, rtol=1e-4)
    assert_like_eager(fast, model, draw, calls=1, atol=1e-3, rtol=1e-3)
