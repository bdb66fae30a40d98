"""Random graphs under random strategies: their real kernels, emulated, against PyTorch."""

import math
import os
import random

import pytest
import torch
from lowering_harness import lower, problem_of
from random_graphs import LAYOUTS, random_problem
from widened import call_in_float64

from sce_torch.export_graph import export_graph

SIDES = (1, 3, 7, 16, 33, 70, 131)


def check_kernels(problem, how, special=None):
    """With `special`, one element of the first input has that value."""
    instance = problem.instantiate("cpu", seed=0)
    if special is not None:
        x = instance.tensors[0]
        x[tuple(random.Random(how).randrange(side) for side in x.shape)] = special
    lowered = lower(export_graph(problem), tensors=instance.tensors, how=how)
    exact = call_in_float64(instance, instance.tensors)
    assert lowered.outputs
    for actual, wanted in zip(lowered.outputs, exact, strict=True):
        scale = wanted.nan_to_num(0, 0, 0).abs().max().item()
        torch.testing.assert_close(
            actual,
            wanted.double().flatten(),
            rtol=1e-4,
            atol=1e-4 * scale,
            equal_nan=True,
            msg=lambda message: f"{message}\n{lowered.text}",
        )


@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("SCE_RANDOM_KERNELS", "18"))))
def test_random_kernels_match_pytorch(seed):
    problem = random_problem(seed, steps=4, sides=SIDES, most=20000, layouts=LAYOUTS)
    check_kernels(problem, seed, [None, math.nan, None, math.inf][seed % 4])


@pytest.mark.parametrize("special", [math.nan, math.inf])
@pytest.mark.parametrize(
    "forward",
    [
        "x.relu(), x.clamp(0, 1), F.hardswish(x), F.softplus(x), F.logsigmoid(x), x.minimum(-x)",
        "x.mean(2), x.var(2), x.amax(2), x.argmin(2), F.layer_norm(x, (70,)), x.softmax(2)",
        "x.cumsum(2), x.cummax(1)[0]",
        "F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 1, 1)",
        "F.conv2d(x, y[:, :1], padding=1, groups=4)",
        "F.conv2d(x, y, groups=2), F.conv_transpose2d(x, y, stride=2)",
        "(x @ x.mT).triu()",
    ],
)
def test_each_kind_of_kernel_spreads_a_special_value_as_pytorch_does(forward, special):
    check_kernels(problem_of(forward, "randn(4, 9, 70), randn(4, 2, 3, 3)"), 3, special)


@pytest.mark.parametrize("forward", ["x * 2", "x.sum(1)", "x @ x.T"])
def test_one_misread_element_fails_the_check(forward):
    problem = problem_of(forward, "randn(33, 70)")
    check_kernels(problem, 1)
    with pytest.raises(AssertionError, match="not close"):
        check_kernels(problem, -1)
