"""Pools, norms and sums after a convolution that leave its results out of memory."""

import math
import os
import random

import pytest
from lowering_harness import FOLDED, FUSED, check, check_emulated, problem_of

CASES = int(os.environ.get("SCE_CONVOLUTION_CHAINS", "4"))
CONV = "nn.Conv2d(5, 20, 3)"
IMAGES = "randn(3, 5, 13, 37)"
RECOMPUTED = f"{FOLDED},recompute_convolutions"
ROWS = f"{FUSED}fold_channel_rows"
REORDERED = f"{FUSED}reorder_sums"


def random_pool(seed, kinds=("max", "avg"), between=("", ".relu() * 2", ".cos()", ".neg().tanh()")):
    draw = random.Random(seed)
    rank, transposed = draw.randint(1, 3), seed % 3 == 1
    stride, kernel = draw.randint(1, 2), draw.randint(2, 3)
    window = (stride if transposed else 1) * draw.randint(1 + (not transposed or stride == 1), 2)
    if rank < 3 and not transposed:
        window = draw.randint(2, 4)
    sides = [draw.randint(11, 13) for _ in range(rank - 1)] + [draw.randint(11, 150 // rank**2)]
    channels = draw.choice([(3, 6), (8, 16), (10, 70 // rank)])
    name = "ConvTranspose" if transposed else "Conv"
    return problem_of(
        f"F.{draw.choice(kinds)}_pool{rank}d(layer(x){draw.choice(between)}, {window}).sin()",
        f"randn({draw.randint(1, 3)}, {channels[0]}, *{sides})",
        f"nn.{name}{rank}d(*{channels}, {kernel}, {stride}, {draw.randint(0, 1)})",
    )


@pytest.mark.parametrize("seed", range(1, 1 + CASES))
def test_a_convolution_stores_only_its_windows(seed):
    problem = random_pool(seed)
    assert check(problem, (FOLDED,)).regions == "conv"
    check_emulated(problem, FOLDED, seed)


@pytest.mark.parametrize(("pool", "special"), [("max", math.nan), ("avg", 7e4)])
def test_the_kernel_that_stands_by_pools_too(pool, special):
    problem = problem_of(f"F.{pool}_pool2d(layer(x).relu(), 2)", IMAGES, CONV)
    text = check_emulated(problem, FOLDED, 1, lambda x: x.view(-1)[7].fill_(special))
    assert "over windows" in text and "halo_tile" in text


@pytest.mark.parametrize("forward", ["F.max_pool2d(layer(x), 2).sin()", "layer(x).logsumexp(1)"])
def test_the_implicit_product_takes_two_steps(forward):
    problem = problem_of(forward, "randn(2, 5, 7, 9)", CONV)
    text = check_emulated(problem, f"{FOLDED},fold_channel_rows", 1, precision="strict")
    assert ("over windows" in text or "over channels" in text) and "halo_tile" not in text


def test_only_a_rising_function_waits_for_the_maximum():
    text = check(problem_of("F.max_pool2d((1 - layer(x)).tanh(), 2)", IMAGES, CONV), (FOLDED,)).text
    (pooled,) = (line for line in text.splitlines() if "over windows" in line)
    assert "tanh" not in pooled and "1 - " in pooled


@pytest.mark.parametrize(
    "forward",
    [
        "F.max_pool2d(t := layer(x), 2), t",
        "F.max_pool2d(t := layer(x), 2), t.sum(1)",
        "F.max_pool2d(layer(x) + y, 2)",
        "F.max_pool2d(layer(x).flip(2), 2)",
        "F.max_pool2d(layer(x), 2, ceil_mode=True)",
    ],
)
def test_a_pool_that_is_not_all_that_a_convolution_is_for_stays_outside(forward):
    problem = problem_of(forward, f"{IMAGES}, randn(11, 35)", CONV)
    assert "over windows" not in check(problem, (FOLDED,)).text


@pytest.mark.parametrize("seed", range(1, 1 + CASES * 3 // 4))
def test_a_convolution_reduces_over_its_own_channels(seed):
    draw = random.Random(seed)
    forward = [
        "F.layer_norm(layer(x).movedim(1, -1), (layer.out_channels,)).movedim(-1, 1) + y",
        "(layer(x) * 2).softmax(1).sigmoid()",
        "layer(x).logsumexp(1).relu()",
    ][seed % 3]
    name, stride = draw.choice([("Conv2d", 1), ("Conv2d", 2), ("ConvTranspose2d", 2)])
    layer = f"nn.{name}(5, {draw.choice([7, 16, 30, 44, 64])}, 3, {stride})"
    problem = problem_of(
        forward, f"randn(2, 5, 6, {draw.randint(5, 50)}), randn(2, 1, 1, 1)", layer
    )
    assert check(problem, (ROWS,)).regions == "conv"
    special = [0.5, 0.5, math.nan, 7e4][seed % 4]  # The last two need the kernels that stand by.
    check_emulated(problem, ROWS, seed, lambda x: x.view(-1)[7].fill_(special))


@pytest.mark.parametrize(
    "forward", ["layer(x).softmax(3)", "(t := layer(x)).softmax(1), t", "layer(x).argmax(1)"]
)
def test_other_rows_stay_outside_the_convolution(forward):
    assert "row" in check(problem_of(forward, "randn(3, 5, 13, 22)", CONV), (ROWS,)).regions


@pytest.mark.parametrize(
    "forward",
    [
        "F.instance_norm(layer(x)).relu()",
        "F.max_pool2d(F.group_norm(layer(x), 4) * y, 2)",
        "F.group_norm(layer(x).tanh(), 4).mean((2, 3))",
    ],
)
def test_a_shallow_convolution_runs_again_after_its_statistics(forward):
    problem = problem_of(forward, f"{IMAGES}, randn(20, 1, 1)", CONV)
    regions = check(problem, (RECOMPUTED,)).regions.split()
    assert regions.count("conv") == 2 and set(regions) == {"conv", "map"}
    if "pool" in forward:
        check_emulated(problem, RECOMPUTED, 1)


@pytest.mark.parametrize(
    ("forward", "layer"),
    [
        ("F.instance_norm(layer(x))", "nn.Conv2d(5, 4, 9)"),
        ("F.instance_norm(t := layer(x)), t", CONV),
    ],
)
def test_a_deep_or_stored_convolution_runs_once(forward, layer):
    assert check(problem_of(forward, IMAGES, layer), (RECOMPUTED,)).regions.count("conv") == 1


@pytest.mark.parametrize("seed", range(1, 1 + CASES))
def test_an_average_pool_becomes_the_weights_of_a_strided_convolution(seed):
    lowered = check(random_pool(seed, ["avg"], ["", " * 3 - 1"]), (REORDERED,))
    assert "window" not in lowered.regions


@pytest.mark.parametrize(
    ("forward", "layer", "expected"),
    [
        ("layer(x).mean(2)", "nn.ConvTranspose2d(5, 4, 3, 2, 1)", "channels 15 to 4"),
        ("layer(x[:, :4]).sum(3)", "nn.Conv2d(4, 6, 2, 2, 1, 2, 2)", "channels 8 to 6"),
        ("F.avg_pool1d(layer(x[0]), 4)", "nn.Linear(37, 35)", "n 8,"),
    ],
)
def test_a_partial_sum_leaves_a_smaller_contraction(forward, layer, expected):
    assert expected in check(problem_of(forward, IMAGES, layer), (REORDERED,)).text


@pytest.mark.parametrize(
    ("forward", "layer"),
    [
        ("F.avg_pool2d(layer(x), 3, 2)", CONV),
        ("F.avg_pool2d(layer(x), 2, padding=1)", CONV),
        ("F.avg_pool2d(layer(x)[..., 1:], 2)", CONV),
        ("F.avg_pool2d(layer(x), 2)", "nn.Conv2d(5, 4, 2, dilation=3)"),
    ],
)
def test_a_pool_with_gaps_or_overlaps_is_not_reordered(forward, layer):
    assert "window" in check(problem_of(forward, IMAGES, layer), (REORDERED,)).regions


def test_a_growing_list_of_features_is_read_through_few_choices():
    grow = "t.append(torch.cat(t, 1).mean(1, keepdim=True).sin())"
    problem = problem_of(f"(lambda t: [{grow} for _ in range(20)] and torch.cat(t, 1))([x])")
    sums = [line for line in check(problem).text.splitlines() if line.startswith("  sum = ")]
    assert len(sums) == 20 and max(line.count("select") for line in sums) < 10
