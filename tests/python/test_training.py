"""Training through sce's kernels, beside eager PyTorch."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import sce
from sce_runtime.dropout import SceSeededDropout

WORDS, WIDTH = 64, 16


class Language(nn.Module):
    """Its embedding is also its projection, and has a row for padding."""

    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(WORDS, WIDTH, padding_idx=3), nn.LayerNorm(WIDTH)

    def forward(self, tokens, labels):
        x = self.embedding(tokens)
        heads = x.unflatten(2, (2, -1)).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        x = self.norm(x + F.gelu(mixed.transpose(1, 2).flatten(2)))
        return F.cross_entropy(F.linear(x, self.embedding.weight).flatten(0, 1), labels.flatten())


class Gated(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.norm, self.dropout = nn.RMSNorm(WIDTH), nn.Dropout(dropout)
        nn.init.uniform_(self.norm.weight, 0.5, 2)

    def forward(self, x, gate):
        return self.dropout(self.norm(x) * F.silu(gate))


@pytest.fixture
def flags(flags, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with torch.enable_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "PyTorch runs")
        yield flags


def learning(device):
    return torch.randn(12, WIDTH, device=device, requires_grad=True)


def assert_same_gradients(ours, theirs, **tolerances):
    gradients = ([each.grad for each in model.parameters()] for model in (ours, theirs))
    torch.testing.assert_close(*gradients, **({"rtol": 1e-3, "atol": 1e-5} | tolerances))


def test_a_tiny_language_model_learns_as_in_eager(flags, device):
    eager = Language().to(device)
    model = copy.deepcopy(eager)
    tokens = torch.randint(WORDS, (4, 16), device=device)
    labels = tokens.roll(1, 1).index_fill(1, torch.tensor(0, device=device), -100)

    def losses(module, function):
        optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
        for _ in range(5):
            optimizer.zero_grad()
            (loss := function(tokens, labels)).backward()
            optimizer.step()
            yield loss.item()

    ours = [*losses(model, torch.compile(model, backend=sce.backend, options={"flags": flags}))]
    assert ours == pytest.approx([*losses(eager, eager)], rel=1e-4) and ours[-1] < ours[0]
    assert_same_gradients(model, eager)


def test_convolutions_pools_and_running_statistics(flags, device):
    layers = [nn.Conv2d(8, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.MaxPool2d(3, 2, 1)]
    eager = nn.Sequential(*layers).to(device, memory_format=torch.channels_last)
    model = copy.deepcopy(eager)
    x = torch.randn(2, 9, 10, 8, device=device).movedim(3, 1).requires_grad_()
    gradients = []
    for function in (sce.optimize(model, (x,), flags, backward=True), eager):
        function(x).sin().sum().backward()
        gradients.append(x.grad)
        x.grad = None
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(model.state_dict(), eager.state_dict())
    assert_same_gradients(model, eager, atol=1e-4)


def test_gradients_add_up_and_survive_checkpoints_and_a_second_derivative(flags, device):
    eager, x, gate = Gated().to(device), learning(device), learning(device)
    model = copy.deepcopy(eager)
    fast = sce.optimize(model, (x, gate), flags, backward=True)

    def use(function):
        x.grad = gate.grad = None
        function(function(x, gate), gate).square().sum().backward()
        checkpoint(function, x, gate, use_reentrant=False).sum().backward()
        (slope,) = torch.autograd.grad(function(x, gate).sin().sum(), x, create_graph=True)
        slope.square().sum().backward()
        return x.grad, gate.grad

    with pytest.warns(match="PyTorch runs this backward pass") as said:
        ours = use(fast)
    assert len(said) == 1
    torch.testing.assert_close(ours, use(eager), rtol=1e-3, atol=1e-4)
    assert_same_gradients(model, eager)


def test_dropout_follows_the_seed_and_its_gradient_has_the_same_mask(flags, device):
    model, x, gate = Gated(0.25).to(device), learning(device), learning(device)
    fast = sce.optimize(model, (x, gate), flags, backward=True)
    torch.manual_seed(1)
    first, second = fast(x, gate), fast(x, gate)
    torch.manual_seed(1)
    assert torch.equal(fast(x, gate), first) and not torch.equal(second == 0, first == 0)
    assert 0.15 < (first == 0).float().mean() < 0.35
    expected = model.norm(x) * F.silu(gate) * (first != 0) / 0.75
    torch.testing.assert_close(first, expected)
    ours, theirs = (torch.autograd.grad(each.sum(), (x, gate)) for each in (first, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_draws_of_stochastic_depth_are_uniform_and_follow_the_seeds(dtype):
    def draws():
        with SceSeededDropout(torch.tensor([5, -7], dtype=torch.int32)):
            uniform = torch.rand((20000, 1), dtype=dtype)
            return uniform, torch.rand(20000, 1, dtype=dtype), uniform.clone().bernoulli_(0.8)

    first, second, kept = draws()
    assert torch.equal(first, draws()[0]) and not torch.equal(first, second)
    assert first.dtype == dtype and first.min() >= 0 and first.max() < 1
    assert (first.float().histc(10, 0, 1) / 2000 - 1).abs().max() < 0.1
    assert set(kept.unique().tolist()) == {0, 1} and abs(kept.float().mean() - 0.8) < 0.01


def test_autocast_gives_gradients_in_the_weights_own_type(flags, device):
    eager, x = nn.Linear(WIDTH, WIDTH).to(device), learning(device).detach()
    model = copy.deepcopy(eager)
    for function in (torch.compile(model, backend=sce.backend, options={"flags": flags}), eager):
        with torch.autocast(device.type, torch.bfloat16):
            result = function(x)
        assert result.dtype == torch.bfloat16
        result.float().sin().sum().backward()
    assert_same_gradients(model, eager, rtol=0.02, atol=0.05)
