"""Sizes that vary, given to sce.optimize or found by torch.compile."""

import warnings

import pytest
import torch
from torch import nn

import sce


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.positions, self.linear = nn.Embedding(40, 8), nn.Linear(8, 8)

    def forward(self, x, mask, scale=1.0):
        x = x + self.positions(torch.arange(x.shape[1], device=x.device))
        return (self.linear(x) * mask[..., None]).mean(1) * scale


def draw(device, batch, length):
    return torch.randn(batch, length, 8, device=device), torch.rand(batch, length, device=device)


def test_one_call_of_optimize_serves_all_sizes_in_its_ranges(flags, device):
    model, ranges = Pooling().to(device), {0: range(1, 4), 1: range(2, 9)}
    fast = sce.optimize(model, draw(device, 2, 2), [*flags, "--precision", "strict"], ranges=ranges)
    for sizes in [(2, 2), (3, 3), (3, 7), (1, 5), (2, 8), (1, 8)]:
        given = draw(device, *sizes)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "PyTorch runs")
            torch.testing.assert_close(fast(*given), model(*given))
        assert not hasattr(given[0], "_dynamo_weak_dynamic_indices")
    with pytest.warns(match="not like the example"):
        fast(*draw(device, 4, 5))


@pytest.mark.thorough
def test_the_backend_searches_a_band_once_for_sizes_and_floats(flags, device, monkeypatch):
    searches, make = [], sce.dynamo.make_kernels
    monkeypatch.setattr(
        sce.dynamo, "make_kernels", lambda *a, **k: searches.append(a[0].sizes) or make(*a, **k)
    )
    model, options = Pooling().to(device), {"flags": [*flags, "--precision", "strict"]}
    fast = torch.compile(model, backend=sce.backend, options=options)
    for call in [(2, 9, 0.5), (3, 11, 0.25), (4, 7, -3.0), (2, 31, 0.1), (5, 5, 7.0)]:
        given = (*draw(device, *call[:2]), call[2])
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "PyTorch runs")
            torch.testing.assert_close(fast(*given), model(*given))
    assert [sizes and sizes.ranges for sizes in searches] == [None, [range(2, 65), range(2, 33)]]


@pytest.mark.parametrize(
    "ranges", [{5: range(1, 9)}, {0: (1, 8)}, {0: range(3, 9)}, {0: range(2, 9, 3)}]
)
def test_ranges_that_do_not_fit_the_example_are_refused(device, ranges):
    with pytest.raises(sce.SceError, match="range"):
        sce.optimize(Pooling(), draw(device, 2, 4), ranges=ranges)
