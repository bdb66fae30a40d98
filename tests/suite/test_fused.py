"""The spelled-out fast paths of PyTorch's transformer layers equal PyTorch's own."""

import pytest
import torch

from sce_torch.problem_fused import SPELLED_OUT


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
@torch.no_grad()
def test_a_layer_gives_the_same_either_way(monkeypatch, activation, norm_first, padded):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(
        8, 2, 12, activation=activation, norm_first=norm_first, batch_first=True
    ).eval()
    x, padding = torch.randn(3, 5, 8), torch.arange(5) > torch.tensor([[1], [4], [3]])
    padding = padding if padded else None

    def run():
        return layer(x, src_key_padding_mask=padding), layer.self_attn(x, x, x, padding)

    expected, called = run(), []
    for fused, spelled in SPELLED_OUT.items():
        monkeypatch.setattr(torch, fused.__name__, lambda *a, f=spelled: called.append(f) or f(*a))
    torch.testing.assert_close(run(), expected)
    assert set(called) == set(SPELLED_OUT.values())
