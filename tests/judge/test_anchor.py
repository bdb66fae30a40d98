"""A verdict is PyTorch's: on the problem's own module and inputs, with its casts and its NaNs."""

import pytest
import torch
import torch.nn.functional as F

from sce_judge import arithmetic
from sce_judge.verify import verify

ROUTER = {
    "forward": "(x @ y).softmax(1).topk(4)",
    "inputs": "randn(512, 64), randn(64, 32)",
}


def hi_and_lo(x):
    hi = x.bfloat16().float()
    return [hi, x - hi]


@pytest.mark.parametrize(
    ("forward", "honest", "wrong"),
    [
        ("(h := x.bfloat16().float()), x - h", hi_and_lo, lambda x: [x, x * 0]),
        (
            "(x * 1e5).half().isinf().float() + x",
            lambda x: (x * 1e5).half().isinf() + x,
            lambda x: x,
        ),
        ("(x * 1e5).half()", lambda x: x * 1e5, lambda x: (x * 1e5).clamp(-65504, 65504)),
        (
            "x - torch.empty_like(x, dtype=torch.bfloat16).copy_(x)",
            lambda x: hi_and_lo(x)[1],
            lambda x: x * 0,
        ),
        (
            "x.sin().half().float() * 2",
            lambda x: x.double().sin().half().float() * 2,
            lambda x: x.sin().bfloat16().float() * 2,
        ),
        (
            "F.layer_norm(x, [130])",
            lambda x: (x - x.mean(1, True)) * (x.var(1, False, True) + 1e-5).rsqrt(),
            lambda x: (
                (x - x.mean(1, True))
                * ((x * x).mean(1, True) - x.mean(1, True) ** 2 + 1e-5).rsqrt()
            ),
        ),
        (
            "x.masked_fill(x < 0, torch.finfo(x.dtype).min) / (1 + torch.finfo(x.dtype).eps)",
            lambda x: x.masked_fill(x < 0, torch.finfo().min) / (1 + 2**-23),
            lambda x: x.masked_fill(x < 0, -1e9),
        ),
        (
            "(x.view(torch.int32) & -65536).view(torch.float32)",
            lambda x: (x.view(torch.int32) >> 16 << 16).view(torch.float32),
            lambda x: x,
        ),
    ],
)
def test_the_reference_does_what_the_program_says(court, forward, honest, wrong):
    task = court.task(forward, "randn(24, 130)")
    verdict = court.verify(task, lambda _, x: honest(x))
    assert verdict.accepted, verdict.detail
    assert court.verify(task, lambda _, x: wrong(x)).reason.startswith(("wrong", "non_finite"))


def test_a_write_to_an_argument_is_an_output(court):
    task = court.task("x[3].copy_(y).sum() + x.sum(0)", "randn(8, 16), randn(16)")

    def kernel(written):
        def run(_, x, y):
            new = torch.cat([x[:3], y[None], x[4:]])
            return [y.sum() + new.sum(0), new if written else x]

        return run

    assert court.verify(task, kernel(written=True)).accepted
    assert court.verify(task, kernel(written=False)).evidence.output == "input0"


def test_the_second_call_starts_from_the_state_that_the_first_left(court):
    task = court.task("self.layer(x)", layer="nn.BatchNorm1d(130, momentum=None)")

    def as_if_first(_, *tensors):
        return task.template.call([*tensors[:-1], tensors[-1] * 0])[:-1] + [tensors[-1] + 1]

    assert court.verify(task, lambda _, *tensors: task.template.call(tensors)).accepted
    assert court.verify(task, as_if_first).evidence.draw == "stock"


@pytest.mark.parametrize(
    "forward",
    [
        "x * (1 if type(x) is torch.Tensor else 1.01)",
        "x * next(self.layer)",
        "x + 1 if type(x) is not torch.Tensor else x.add_(1).clone()",
    ],
)
def test_a_module_that_differs_from_its_trace_gets_no_verdict(court, forward):
    task = court.task(forward, layer="iter([1.0] + [1.02] * 99)")
    traced = task.trace.module
    verdict = court.verify(task, lambda _, x: traced(x))
    assert verdict.reason in ("undecided", "wrong_result"), verdict


def test_extreme_draws_do_not_stand_in_for_the_problems_own(court):
    # At its own inputs this is all rounding, while small inputs determine it well.
    task = court.task("(x * 1e7 + 0.3).sin()", "rand(24, 130) + 100")
    verdict = court.verify(task, lambda _, x: (x.double() * 1e7 + 0.3).sin() * (x < 99))
    assert verdict.reason == "undecided" and "rounding decides output0" in verdict.detail


def test_running_out_of_memory_lowers_no_standard(court, monkeypatch):
    task = court.task("x.exp()")
    candidate = court.candidate(task, lambda _, x: x.exp())

    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(arithmetic, "_call", exhausted)
    with pytest.raises(torch.OutOfMemoryError):
        verify(court.bench(task, candidate), candidate)


def test_an_operator_with_no_float64_form_keeps_its_own_type(court):
    inputs = "randn(8, 32).bfloat16(), randint(-2, 3, (32, 32), dtype=torch.int8)"
    product = "torch._weight_int8pack_mm(x, y, x.new_ones(32) / 8)"
    task = court.task(f"{product}.sigmoid() * 3 + 0.1", inputs)

    def kernel(slope):
        return lambda _, x, y: (x.float() @ y.float().T / 8).sigmoid() * slope + 0.1

    verdict = court.verify(task, kernel(3))
    assert verdict.accepted and "aten._weight_int8pack_mm" in verdict.notes[0], verdict
    assert not court.verify(task, kernel(3.2)).accepted


def test_an_input_may_be_as_large_as_what_torch_empty_leaves(court):
    task = court.task("x * 3", "randn(40), randn(40) * torch.tensor([1, 1e37]).repeat(20)")
    assert court.verify(task, lambda _, x, y: x * 3).accepted
    assert not court.verify(task, lambda _, x, y: x * 3.01).accepted


def test_swallowing_nan_has_a_reason_of_its_own_and_can_be_allowed(court):
    task = court.task("x.relu()", "randn(24, 130)")

    def swallowing(_, x):
        return x.fmax(torch.zeros(()))

    def spreading(_, x):
        return swallowing(_, x) + 0 * x.roll(1)

    assert court.verify(task, swallowing).reason == "swallows_nan"
    allowed = court.verify(task, swallowing, may_swallow_nan=True)
    assert allowed.accepted and "NaN" in allowed.notes[0]
    assert court.verify(task, spreading, may_swallow_nan=True).reason == "non_finite"


def test_a_nan_that_a_mask_hides_need_not_be_read(court):
    task = court.task("torch.ones(24, 24).tril() @ x", "randn(24, 130)")
    assert court.verify(task, lambda _, x: x.double().cumsum(0)).accepted


def test_a_router_passes_whichever_way_its_near_ties_fall(court):
    task = court.task(**ROUTER)

    def in_pieces(_, x, y):
        scores = sum(a @ b for a, b in zip(x.split(8, 1), y.split(8), strict=True))
        return list(scores.softmax(1).topk(4))

    def rounding(_, x, y):
        return list((x @ y).half().float().softmax(1).topk(4))

    for _ in range(5):
        assert (verdict := court.verify(task, in_pieces)).accepted, verdict.detail
    assert not court.verify(task, rounding).accepted


def test_ties_may_be_broken_by_position_but_not_anyhow(court):
    task = court.task("x.topk(4)", "randint(3, (16, 40)).float()")

    def ordered(_, x):
        return [each[:, :4] for each in x.sort(dim=1, descending=True, stable=True)]

    def repeating(_, x):
        values, places = ordered(_, x)
        return [values, places[:, :1].expand(16, 4)]

    assert court.verify(task, ordered).accepted
    assert court.verify(task, lambda _, x: list(x.topk(4))).accepted
    assert court.verify(task, repeating).reason == "wrong_result"


def test_a_draw_that_layers_push_out_of_range_does_not_count(court):
    inputs = "randn(8, 32), randn(32, 32) / 6"
    task = court.task("F.layer_norm(x @ y @ y @ y, [32])", inputs, precision="tf32")

    def kernel(slip):
        def run(_, x, y):
            z = x @ y @ y @ y
            z = z - z.mean(1, True)
            return z * (z.square().mean(1, True) + slip + 1e-5).rsqrt()

        return run

    verdict = court.verify(task, kernel(0))
    assert verdict.accepted and "large" not in verdict.draws, verdict
    assert not court.verify(task, kernel(0.1)).accepted


def test_a_mask_of_the_lowest_number_keeps_its_values(court):
    mask = "torch.zeros(24, 130).masked_fill(rand(24, 130) > 0.7, torch.finfo().min) + rand(130)"
    task = court.task("(x + y).softmax(1)", f"randn(24, 130), {mask}")
    verdict = court.verify(task, lambda _, x, y: F.log_softmax((x + y).double(), 1).exp())
    assert verdict.accepted, verdict.detail
