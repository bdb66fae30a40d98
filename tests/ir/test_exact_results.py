"""Casts, comparisons and whole numbers: results that must equal eager PyTorch's bit for bit."""

import pytest
import torch
from lowering_harness import FUSED, UNFUSED, lower, problem_of

from sce_torch.export_graph import export_graph

FLOATS = "randn(8, 33) * 50"
MULTIPLES = "torch.arange(264).view(8, 33) * 49 * 41"
BF16 = "torch.bfloat16"

# Each is forward()'s result, then the inputs.
CASES = {
    "residual": ("(hi := x.bfloat16().float()), x - hi, x - x.half()", FLOATS),
    "overflow": ("(x * 1e3).half().isinf(), (x * 1e3).half().float(), x.double().half()", FLOATS),
    "one 16-bit type to the other": (
        "x.half().bfloat16().float(), x.bfloat16().type_as(x.half()).float(),"
        " (x * 99).long().bfloat16().float()",
        FLOATS,
    ),
    "float64 to float32": ("x - x.float(), (x * 1e300).float().double()", "randn(8, 33).double()"),
    "copies": (
        f"torch.empty_like(x, dtype={BF16}).copy_(x).float(),"
        " ((t := x.half()), t[1:3].copy_(x[4:6] * 1e3), t[:, 5].fill_(0.1))[0].float()",
        FLOATS,
    ),
    "numbers": (
        f"x * torch.full((33,), 0.1, dtype={BF16}), torch.arange(999, dtype={BF16}).float(),"
        " x.bfloat16().masked_fill(x > 0, 0.1).float(), torch.where(x > 0, x.half(), 0.1).float(),"
        " F.pad(x.half(), (1, 1), value=0.1).float(), x.bfloat16().clamp(0.1, 0.3).float(),"
        " torch.full((2,), 0.1).double(), torch.cat([x.half(), (x * 99).long()]).float()",
        FLOATS,
    ),
    "dtype arguments": (
        f"x.sum(1, dtype={BF16}).float(), x.prod(1, dtype=torch.half).float(),"
        f" x.cumsum(1, dtype={BF16}).float()",
        "torch.rand(33, 2) + 200",
    ),
    "short integers": ("x.to(torch.uint8), (x * 9).to(torch.int8), x.bool()", FLOATS),
    "comparisons promote": (
        "x == -1, x > -1, x.to(torch.int8) < 200, x == torch.tensor(511), x > x.to(torch.int8),"
        " x < 252.5, x.int() < 2**40, (x > 252) == 1",
        "randint(250, 256, (8, 33), dtype=torch.uint8)",
    ),
    "comparisons round": (
        "x == 0.1, x > 0.3, x * 3 == 0.9, x.long() + 257 == x * 0 + 256",
        "(randint(0, 5, (8, 33)) / 10).bfloat16()",
    ),
    "quotients": (
        "(x / 49).floor(), (x / 41).long(), x / 49 == x // 49, (x / 41).T.clamp(min=1).trunc(),"
        " (x / 49 + 2).ceil(), (x / 41).frac(), (x / 49) % 1, (x / (x * 0 + 41)).int()",
        MULTIPLES,
    ),
    "means and roots": (
        "x.expand(-1, 41).mean(1).floor(), (x * x).sqrt().long(), x * 0.1 - 1 == 0",
        "torch.arange(200.).view(200, 1)",
    ),
    "the least number": (
        "x.masked_fill(x > 0, torch.finfo(x.dtype).min) / (1 + torch.finfo(x.dtype).eps) < -3e38",
        FLOATS,
    ),
    "a pool names its last NaN": (
        "F.max_pool1d(torch.where(x > 0, torch.nan, x), 4, 2, 1, return_indices=True)",
        FLOATS,
    ),
}


def check_exactly(problem, options, how):
    instance = problem.instantiate("cpu", seed=0)
    lowered = lower(export_graph(problem), options, instance.tensors, how)
    for i, (actual, wanted) in enumerate(zip(lowered.outputs, instance.forward(), strict=True)):
        torch.testing.assert_close(
            actual.to(wanted.dtype),
            wanted.flatten(),
            rtol=0,
            atol=0,
            equal_nan=True,
            msg=lambda message, i=i: f"output {i}: {message}\n{lowered.text}",
        )


@pytest.mark.parametrize("name", CASES)
def test_the_interpreter_equals_pytorch(name):
    for options in (FUSED, UNFUSED):
        check_exactly(problem_of(*CASES[name]), options, 0)


@pytest.mark.parametrize("name", CASES)
def test_kernels_equal_pytorch(name):
    check_exactly(problem_of(*CASES[name]), FUSED, 1)


def text_of(forward, inputs):
    return lower(export_graph(problem_of(forward, inputs))).text


@pytest.mark.parametrize(
    "forward",
    [
        "x.float().bfloat16() @ x.T",
        "x.float().T.relu().bfloat16() * 2",
        "F.layer_norm(x.float(), (8,)).bfloat16()",
        "x.double().float().sum(1)",
    ],
)
def test_a_rounding_that_changes_nothing_is_dropped(forward):
    assert "round_to" not in text_of(forward, "randn(6, 8).bfloat16()")


def test_attention_is_still_one_region_with_a_cast_after_its_softmax():
    problem = problem_of(
        "(x @ x.mT).softmax(-1, dtype=torch.float32).to(x.dtype) @ x", "randn(2, 6, 8).bfloat16()"
    )
    assert lower(export_graph(problem)).regions == "attention"


@pytest.mark.parametrize("forward", ["F.leaky_relu(x / 3)", "(x / 3).exp() > 1", "x.mean(1)"])
def test_a_quotient_that_decides_nothing_is_a_product(forward):
    text = text_of(forward, FLOATS)
    assert "exact" not in text
    assert " / " not in text


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear"])
@pytest.mark.parametrize("factors", [(1.2, 1.5), (2.2, 1.5)])
def test_pytorch_resamples_where_its_kernels_differ_from_each_other(factors, mode):
    forward = f"F.interpolate(x, scale_factor={factors}, mode={mode!r})"
    assert lower(export_graph(problem_of(forward, "randn(1, 2, 4, 6)"))).regions == "fallback"
    assert lower(export_graph(problem_of(forward, "randn(1, 2, 8, 6)"))).regions == "map"
