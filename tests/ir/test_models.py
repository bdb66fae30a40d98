"""How the patterns of whole models are cut and laid out."""

import re

import pytest
from lowering_harness import check, lower, problem_of

from sce_torch.export_graph import export_graph

SDPA = "F.scaled_dot_product_attention"


def lines_of(lowered, start):
    return [line.strip() for line in lowered.text.splitlines() if line.strip().startswith(start)]


@pytest.mark.parametrize(("dtype", "channels_last"), [("half", True), ("float", False)])
def test_what_lies_between_16_bit_convolutions_has_its_channels_last(dtype, channels_last):
    layers = "nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 4, 3)"
    problem = problem_of(
        "layer(x)", f"randn(2, 3, 12, 14).{dtype}()", f"nn.Sequential({layers}).{dtype}()"
    )
    image, *inner = lines_of(check(problem, tolerance=0.5), "input =")
    ends_in_the_channel = re.compile(r"\+ c1\)+$")
    assert not ends_in_the_channel.search(image)
    assert [bool(ends_in_the_channel.search(line)) for line in inner] == [channels_last] * 2


@pytest.mark.parametrize(
    "forward",
    [f"{SDPA}(x, x, x, attn_mask=BIAS)", "(x @ x.mT + BIAS).softmax(-1) @ x"],
)
@pytest.mark.parametrize(("batch", "regions"), [(4, "map attention"), (1, "attention")])
def test_a_bias_that_is_looked_up_is_stored_once_for_a_batch(forward, batch, regions):
    problem = problem_of(
        forward.replace("BIAS", "y[z].permute(2, 0, 1)"),
        f"randn({batch}, 3, 20, 8), randn(9, 3), randint(9, (20, 20))",
    )
    assert check(problem, tolerance=1e-3).regions == regions


def test_a_mask_that_is_indexed_by_position_is_read_where_it_is():
    mask = "(y > 0)[torch.arange(4).view(4, 1, 1, 1), torch.arange(20)].expand(4, 1, 20, 20)"
    problem = problem_of(f"{SDPA}(x, x, x, attn_mask={mask})", "randn(4, 4, 20, 8), randn(4, 20)")
    assert check(problem, tolerance=1e-3).regions == "attention"


def test_windows_reach_a_product_in_its_own_order():
    windows = "F.layer_norm(x, [16]).view(3, 4, 2, 5, 16).transpose(1, 2).reshape(-1, 16)"
    problem = problem_of(f"layer({windows})", "randn(12, 10, 16).half()", "nn.Linear(16, 8).half()")
    [rows] = lines_of(check(problem, tolerance=0.5), "a =")
    assert "%" not in rows and "//" not in rows


@pytest.mark.parametrize("rows", [1, 6])
def test_a_batch_that_repeats_its_weights_is_one_product(rows):
    inputs = f"randn(7, {rows}, 16).half(), randn(16, 8).half()"
    lowered = check(problem_of("torch.bmm(x, y.expand(7, 16, 8))", inputs), tolerance=0.1)
    assert f"contract batch 1, m {7 * rows}," in lowered.text


@pytest.mark.parametrize("high", [7, 8])
def test_a_histogram_of_unit_bins_is_counted(high):
    forward = f"torch.histc(x.float(), 8, 0, {high}), torch.histc(y * 4, 8, 0, {high})"
    assert "fallback" not in check(problem_of(forward, "randint(-2, 11, (90,)), randn(70)")).regions


def test_any_other_histogram_is_left_to_pytorch():
    problem = problem_of("torch.histc(x, 7, -1, 2)")
    assert lower(export_graph(problem)).regions == "fallback"


def test_a_few_long_rows_are_added_up_where_they_are_needed():
    problem = problem_of("(x * y).sum(1).tanh()", "randn(5, 3, 128), randn(5, 3, 1)")
    assert check(problem, tolerance=1e-4).regions == "map"
