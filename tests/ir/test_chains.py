"""Chains of operators under the techniques of a whole program, interpreted and emulated."""

import math
import os

import pytest
from lowering_harness import FOLDED, FUSED, RELAID, check, check_emulated, lower, problem_of

from sce_torch.export_graph import export_graph

ROUNDS = range(int(os.environ.get("SCE_CHAIN_ROUNDS", "1")))
CONV = "nn.Conv2d(5, 20, 3)"
IMAGES = "randn(3, 5, 13, 37)"
# What is folded, then forward(), its inputs and its layer.
FOLDS = {
    "batch norm": ("moments", "layer(x)", IMAGES, f"nn.Sequential({CONV}, nn.BatchNorm2d(20))"),
    "group norm": ("moments", "F.group_norm(layer(x).tanh(), 4)", IMAGES, CONV),
    "instance norm of three phases": (
        "moments",
        "F.instance_norm(layer(x))",
        "randn(2, 8, 5, 9)",
        "nn.ConvTranspose2d(8, 7, 4, stride=3)",
    ),
    "uneven max pool": ("max", "F.max_pool2d(layer(x), 5).tanh()", IMAGES, CONV),
    "average pool": (
        "sum",
        "F.avg_pool3d(layer(x).relu(), 3)",
        "randn(2, 3, 3, 4, 9)",
        "nn.ConvTranspose3d(3, 6, 3, stride=2)",
    ),
    "global pool": ("sum", "F.gelu(layer(x)).mean((2, 3))", IMAGES, CONV),
    "least channel": ("max", "layer(x).amin(1)", IMAGES, CONV),
    "weighted rows": ("sum", "(layer(x) * y).sum(2)", f"{IMAGES}, randn(11, 35)", CONV),
    "product's sum": ("sum", "layer(x).sigmoid().sum(1)", "randn(70, 40)", "nn.Linear(40, 150)"),
    "product's norm": (
        "moments",
        "F.group_norm(layer(x), 5)",
        "randn(70, 40)",
        "nn.Linear(40, 80)",
    ),
}


@pytest.mark.parametrize("name", FOLDS)
def test_folding_keeps_the_meaning(name):
    fold, *problem = FOLDS[name]
    assert f"fold {fold}" in check(problem_of(*problem), (FOLDED, RELAID)).text


@pytest.mark.parametrize("round", ROUNDS)
@pytest.mark.parametrize("name", FOLDS)
def test_folded_kernels_match_pytorch(name, round):
    check_emulated(problem_of(*FOLDS[name][1:]), FOLDED, 1 + round + list(FOLDS).index(name))


@pytest.mark.parametrize("name", ["batch norm", "product's norm"])
def test_the_kernel_that_stands_by_folds_from_nothing(name):
    # One value beyond float16, so that the first kernel has folded all the others.
    problem = problem_of(*FOLDS[name][1:])
    assert "half_operands" in check_emulated(problem, FOLDED, 1, lambda x: x.view(-1)[7].fill_(7e4))


@pytest.mark.parametrize(
    "after",
    ["nn.Conv2d(20, 20, 3, 2, 1, groups=20)", "nn.Conv2d(20, 8, 3, 1, 1)", "nn.MaxPool2d(3, 2, 1)"],
)
def test_a_norm_is_applied_by_the_loader_after_it(after):
    layers = f"nn.Sequential({CONV}, nn.BatchNorm2d(20), nn.ReLU6(), {after})"
    problem, options = problem_of("layer(x)", IMAGES, layers), f"{FOLDED},norms_in_loaders"
    stored, loaded = (check(problem, (each,)).regions.split() for each in (FOLDED, options))
    assert len(loaded) < len(stored)
    check(problem, (f"{FUSED}norms_in_loaders",))
    check_emulated(problem, options, 1)


@pytest.mark.parametrize(
    "special", [math.nan, math.inf, pytest.param(-math.inf, marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize("name", FOLDS)
def test_a_fold_spreads_a_special_value_as_pytorch_does(name, special):
    how = 1 + list(FOLDS).index(name)
    check_emulated(
        problem_of(*FOLDS[name][1:]), FOLDED, how, lambda x: x.view(-1)[0].fill_(special)
    )


@pytest.mark.parametrize("layer", [CONV, "nn.Linear(37, 32)"])
def test_an_infinite_value_makes_a_folded_mean_infinite(layer):
    forward = "(t := layer(x)).mean((2, 3)) * 2, t.var((2, 3))"
    text = check_emulated(
        problem_of(forward, IMAGES, layer), FOLDED, 1, lambda x: x.view(-1)[0].fill_(math.inf)
    )
    assert "fold moments" in text


@pytest.mark.parametrize("scale", [1, 3e4])  # Then only the first product leaves float16's range.
def test_two_products_are_one_kernel(scale):
    forward = "((x @ y.mT).relu() * 4) @ y[..., :24]"
    problem = problem_of(forward, "torch.rand(2, 70, 40), randn(2, 150, 40)")
    text = check_emulated(problem, "1 1 0 chain_products", 1, lambda x: x.mul_(scale))
    assert "no softmax" in text and "online_softmax" in text


def test_few_rows_in_many_batches_of_one_matrix_are_a_product():
    problem = problem_of("x @ y.expand(40, -1, -1)", "randn(40, 2, 24), randn(24, 32)")
    assert "contract batch 1, m 80" in check(problem).text
    problem = problem_of("x.permute(2, 0, 1) @ y", "randn(2, 24, 40), randn(24, 32)")
    assert "contract batch 2, m 40" in check(problem).text


def test_a_folded_norm_of_constant_channels_is_exactly_zero():
    problem = problem_of("F.instance_norm(layer(x) * 1e6)", IMAGES, CONV)
    instance = problem.instantiate("cpu", seed=0)
    instance.tensors[0].zero_()
    lowered = lower(export_graph(problem), f"{FOLDED},tf32", instance.tensors, 1)
    assert "fold moments" in lowered.text
    assert not lowered.outputs[0].any()


def test_a_large_mean_costs_folded_moments_no_accuracy():
    problem = problem_of("F.group_norm(layer(x) + 1000, 4)", IMAGES, CONV)
    assert "fold moments" in check_emulated(problem, FOLDED, 1)


@pytest.mark.parametrize(
    "forward",
    [
        "layer(x).softmax(1)",
        "F.max_pool2d(layer(x), 3, 2)",
        "layer(x).argmax(1)",
        "layer(x).prod(1)",
    ],
)
def test_what_cannot_fold_is_left(forward):
    assert "fold" not in check(problem_of(forward, IMAGES, CONV), (FOLDED,)).text


@pytest.mark.parametrize(
    ("forward", "inputs", "layer"),
    [
        ("(y - layer(x) / 2).sum(1) * 3", "randn(9, 40), randn(21)", "nn.Linear(40, 21)"),
        ("(layer(x) * y).mean(0)", "randn(9, 40), randn(21)", "nn.Linear(40, 21)"),
        ("(x @ y).sum(2)", "randn(3, 9, 40), randn(3, 40, 7)", "None"),
        ("layer(x).mean((2, 3))", "randn(2, 6, 9, 11)", "nn.Conv2d(6, 4, (3, 2), 2, 1, 2, 2)"),
        ("F.adaptive_avg_pool2d(layer(x), 1)", IMAGES, "nn.ConvTranspose2d(5, 4, 3, 2, 1, 1)"),
    ],
)
def test_a_reordered_sum_needs_no_contraction(forward, inputs, layer):
    problem = problem_of(forward, inputs, layer)
    regions = check(problem, (f"{FUSED}reorder_sums",)).regions.split()
    assert set(regions) <= {"row", "map"}
    check_emulated(problem, f"{FUSED}reorder_sums", 1)


@pytest.mark.parametrize(
    "forward",
    [
        "layer(x).relu().sum(1)",
        "(layer(x) * y).sum(1)",
        "(z := layer(x)).mul(z).sum(1)",
        "(1 / layer(x)).sum(1)",
        "layer(x)[:, 1:].sum(1)",
    ],
)
def test_a_sum_that_is_not_linear_or_whole_keeps_its_contraction(forward):
    problem = problem_of(forward, "randn(9, 40), randn(21)", "nn.Linear(40, 21)")
    assert "contract" in check(problem, (f"{FUSED}reorder_sums",)).regions


def test_a_sum_is_not_reordered_where_its_contraction_is_needed_anyway():
    problem = problem_of("F.instance_norm(layer(x))", IMAGES, CONV)
    assert check(problem, (f"{FUSED}reorder_sums",)).text == check(problem).text


@pytest.mark.parametrize("scale", [1, 1e-7, 1e7])
def test_half_intermediates_lose_no_range(scale):
    layers = "nn.Sequential(nn.Linear(40, 72, False), nn.ReLU(), nn.Linear(72, 24, False))"
    problem = problem_of("layer(x)", "randn(33, 40)", layers)
    text = check_emulated(problem, f"{FUSED}half_intermediates", 1, lambda x: x.mul_(scale))
    assert "half_intermediates" in text


@pytest.mark.parametrize("round", ROUNDS)
@pytest.mark.parametrize(
    ("before", "inputs", "writer"),
    [
        ("x @ y", "randn(33, 1100), randn(1100, 40)", "split_k"),
        ("F.layer_norm(x, [40]) * y", "randn(33, 40), randn(40)", "row_tile"),
        ("F.gelu(x) * y", "randn(33, 40), randn(40)", "map"),
    ],
)
def test_every_kind_of_writer_keeps_what_float16_cannot_hold(before, inputs, writer, round):
    problem = problem_of(f"layer({before} * 1e-4)", inputs, "nn.Linear(40, 24, False)")
    text = check_emulated(problem, f"{FUSED}half_intermediates", 1 + round)
    assert "half_intermediates" in text and (round > 0 or writer in text)


def test_half_intermediates_are_only_operands():
    problem = problem_of("F.group_norm(layer(x), 4)", "randn(33, 40)", "nn.Linear(40, 72)")
    assert "half_intermediates" not in check_emulated(problem, f"{FUSED}half_intermediates", 1)


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_a_residual_block_with_two_results(mode):
    half = "nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8)"
    layers = f"nn.Sequential({half}, nn.ReLU(), {half}).{mode}()"
    problem = problem_of("(z := layer(x) + x).relu(), z.mean((2, 3))", "randn(2, 8, 9, 9)", layers)
    check(problem, (FUSED, FOLDED, RELAID))
    text = check_emulated(problem, f"{FOLDED},half_intermediates,overlap_launches", 1)
    assert "overlap_launches" in text
