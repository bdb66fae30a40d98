"""An index out of range is an error wherever it is one in PyTorch, and nowhere else."""

import pytest
import torch
from lowering_harness import FOLDED, FUSED, lower, problem_of

from sce_torch.export_graph import export_graph

# Indices count from one, so that a lane which pads a tile, and holds zero, would be out of range.
INPUTS = "randn(7, 9), randint(1, 8, (7,))"
LOOKUPS = [
    "F.embedding(y - 1, x)",
    "x[y - 1]",
    "x.index_select(0, y - 1).softmax(1)",
    "x[:, :7].gather(1, y[:, None] - 1).cumsum(0)",
    "F.cross_entropy(x[:, :7], y - 1)",
    "F.nll_loss(x[:, :7], y - 1, x[0, :7], ignore_index=-8, reduction='none')",
    "x[:, :7].scatter(1, y[:, None] - 1, 2.0)",
    "F.embedding(y - 1, x) @ x.T",
    "F.conv1d(F.embedding(y - 1, x).T, x[:6, :, None].expand(-1, -1, 3), padding=2)",
    "F.max_pool1d(F.embedding(y - 1, x).T, 3, 1, 1)",
    "torch.cat([F.embedding(y - 1, x), x])",
    # These do not need every index, or need none.
    "F.pad(F.embedding(y - 1, x), (0, 0, 2, 3))",
    "F.embedding(y - 1, x)[:2] + 1",
    "torch.where(((y > 0) & (y < 8))[:, None], F.embedding(y - 1, x), 0)",
    "F.embedding(y - 1, torch.ones(7, 2))",
    "F.embedding((y - 1) // 7, x[:1])",
]


def check(forward, index, how, inputs=INPUTS, options=FUSED):
    """Whether PyTorch refuses `index` as the fourth of the second input. sce must do the same."""
    problem = problem_of(forward, inputs)
    graph = export_graph(problem)
    instance = problem.instantiate("cpu", seed=0)
    instance.tensors[1][3] = index
    try:
        expected = instance.model(*instance.tensors)
    except (IndexError, RuntimeError):
        with pytest.raises(AssertionError, match="an index that the program looks up is out of"):
            lower(graph, options, instance.tensors, how)
        return True
    (actual,) = lower(graph, options, instance.tensors, how).outputs
    torch.testing.assert_close(actual.float(), expected.flatten(), rtol=1e-4, atol=1e-4)
    return False


@pytest.mark.parametrize("emulated", [False, True])
@pytest.mark.parametrize("forward", LOOKUPS)
def test_errors_are_those_of_pytorch(forward, emulated):
    how = 1 + LOOKUPS.index(forward) if emulated else 0
    assert not check(forward, 7, how)
    assert check(forward, 8, how)
    assert check(forward, 2**32 + 2, how)
    assert check(forward, 0, how) == (forward != "x[y - 1]")
    assert check(forward, -7, how) == ("ignore_index" not in forward)


def test_a_product_that_pads_its_tiles_looks_up_only_real_results():
    forward = "x[0][((y @ y.T).long() - 1) % 9 - 9 * ((y @ y.T) < 1) * 2].sum(1)"
    assert not check(forward, 2, 1, "randn(7, 9), randint(1, 3, (16, 5)).float()", FOLDED)


@pytest.mark.parametrize(
    ("regions", "forward"),
    [
        ("row", "F.layer_norm(F.embedding(y, x) + x[:7], (9,))"),
        ("map", "x[y].unsqueeze(0) * x[:3, None]"),
    ],
)
def test_a_lookup_that_is_read_in_full_costs_no_launch(regions, forward):
    problem = problem_of(forward, "randn(8, 9), randint(0, 8, (7,))")
    assert lower(export_graph(problem)).regions == regions


@pytest.mark.parametrize(
    "forward", ["x[:, :, torch.arange(3)]", "F.interpolate(x, scale_factor=1.5)", "x.roll(2, 1)"]
)
def test_an_index_that_cannot_be_out_of_range_is_not_checked(forward):
    assert "check_index" not in lower(export_graph(problem_of(forward))).text
