"""What lies between two layers: a depthwise convolution, an exponential, a choice for one edge."""

import math
import os
import random

import pytest
from lowering_harness import FOLDED, FUSED, check, check_emulated, problem_of

from sce_torch.export_graph import export_graph

CASES = int(os.environ.get("SCE_CONVOLUTION_CHAINS", "3"))
SEPARABLE = f"{FUSED}fold_depthwise"


def layers(*modules):
    return f"nn.Sequential({', '.join(modules)})"


def separable(depthwise="3, 1, 1", pointwise="1"):
    return layers(f"nn.Conv2d(8, 8, {depthwise}, groups=8)", f"nn.Conv2d(8, 12, {pointwise})")


@pytest.mark.parametrize("seed", range(1, 1 + CASES))
def test_a_pointwise_convolution_computes_the_depthwise_one(seed):
    draw = random.Random(seed)
    channels, times = draw.choice([(8, 1), (11, 2), (20, 1), (40, 1)])
    kernel = (3, 3) if seed % 2 else (draw.randint(1, 3), draw.randint(2, 3))
    padding = (draw.randint(0, 1), draw.randint(0, 1))
    inner = channels * times
    layer = layers(
        f"nn.Conv2d({channels}, {inner}, {kernel}, 1, {padding}, groups={channels})",
        draw.choice(["nn.Identity()", "nn.ReLU6()", f"nn.PReLU({inner})"]),
        f"nn.Conv2d({inner}, {draw.choice([5, 24, 70])}, 1)",
    )
    sides = f"{draw.randint(3, 11)}, {draw.randint(4, 70)}"
    problem = problem_of("layer(x).tanh()", f"randn(2, {channels}, {sides})", layer)
    assert check(problem, (SEPARABLE,)).regions == "conv"
    special = [0.5, 0.5, 0.5, math.nan, 7e6][seed % 5]  # The last two need the wide kernel.
    text = check_emulated(problem, SEPARABLE, seed, lambda x: x.view(-1)[7].fill_(special))
    assert "depthwise weight" in text


@pytest.mark.parametrize("seed", range(1, 1 + CASES))
def test_it_keeps_its_own_epilogue(seed):
    forward = ["F.max_pool2d(layer(x), 2)", "layer(x).softmax(1)", "layer(x.exp()).amax(3)"][
        seed % 3
    ]
    problem = problem_of(forward, f"randn(2, 8, {4 + 2 * seed}, {2 * seed + 32})", separable())
    text = check_emulated(problem, f"{FOLDED},fold_channel_rows,fold_depthwise", seed)
    assert "depthwise weight" in text


@pytest.mark.parametrize(
    ("forward", "layer"),
    [
        ("layer(x)", separable(depthwise="3, 2")),
        ("layer(x)", separable(depthwise="5")),
        ("layer(x)", separable(pointwise="3")),
        ("layer(x)", separable(pointwise="1, 1, 1")),
        ("layer[1](layer[0](x).flip(3))", separable()),
        ("layer[1](t := layer[0](x)), t", separable()),
        ("layer[1](t := layer[0](x)) + t[:, :1]", separable()),
    ],
)
def test_any_other_depthwise_convolution_stays_apart(forward, layer):
    assert "window" in check(problem_of(forward, "randn(2, 8, 9, 9)", layer), (SEPARABLE,)).regions


@pytest.mark.parametrize(
    ("forward", "is_exponential"),
    [
        ("x.softmax(3)", True),
        ("F.max_pool2d(x.softmax(3), 2)", True),
        ("torch.cat([x[:, :4], (x[:, 4:].cumsum(3).exp() * 2)], 1)", True),
        ("x.log_softmax(3)", False),
        ("F.silu(F.group_norm(x, 2))", False),
        ("x.softmax(3) + x", False),
    ],
)
def test_a_convolution_knows_whether_its_input_is_an_exponential(forward, is_exponential):
    problem = problem_of(f"layer({forward})", "randn(2, 8, 6, 10)", "nn.Conv2d(8, 5, 3)")
    assert ("is an exponential" in check(problem).text) == is_exponential


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_convolution_of_exponentials_never_takes_float16(seed):
    problem = problem_of("layer(x.softmax(3))", "randn(1, 8, 5, 20) * 30", "nn.Conv2d(8, 5, 3)")
    text = check_emulated(problem, FUSED, seed)
    assert "tensor_cores" in text and "half_operands" not in text


@pytest.mark.parametrize(
    ("technique", "block"),
    [
        ("fold_norms", "nn.Conv2d(8, 8, 3), nn.GroupNorm(2, 8)"),
        ("fold_pools", "nn.Conv2d(8, 8, 1), nn.MaxPool2d(2)"),
        ("fold_depthwise", "nn.Conv2d(8, 8, 3, groups=8), nn.Conv2d(8, 8, 1)"),
        ("norms_in_loaders", "nn.GroupNorm(2, 8), nn.Conv2d(8, 8, 3)"),
        ("channels_last", "nn.Conv2d(8, 8, 3), nn.Softmax(3)"),
    ],
)
def test_one_layer_can_go_without_a_technique(technique, block):
    problem = problem_of("layer(x)", "randn(2, 8, 18, 18)", layers(block, block))
    operations = export_graph(problem)["operations"]
    convolutions = [each["results"][0] for each in operations if "convolution" in each["op"]]
    last = f"{technique}:not_at_{convolutions[-1]}"
    every = ":not_at_".join(map(str, [technique, *convolutions]))
    cuts = [check(problem, (FUSED + each,)).text for each in ("", last, technique, every)]
    assert len(set(cuts[:3])) == 3
    assert cuts[3] == cuts[0]
