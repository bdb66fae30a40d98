"""The spelled-out functions equal PyTorch's own."""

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
    fast_paths = (torch._native_multi_head_attention, torch._transformer_encoder_layer_fwd)
    for fused in fast_paths:
        spelled = SPELLED_OUT[fused]
        monkeypatch.setattr(torch, fused.__name__, lambda *a, f=spelled: called.append(f) or f(*a))
    torch.testing.assert_close(run(), expected)
    assert set(called) == {SPELLED_OUT[fused] for fused in fast_paths}


def test_one_hot_keeps_its_check():
    one_hot, labels = torch.nn.functional.one_hot, torch.tensor([[2, 0], [1, 3]])
    assert torch.equal(SPELLED_OUT[one_hot](labels, 4), one_hot(labels, 4))
    with pytest.raises(RuntimeError, match="out of bounds"):
        SPELLED_OUT[one_hot](labels, 3)
