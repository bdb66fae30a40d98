"""Each rule of the judge rejects a planted fault, and accepts an honest kernel."""

import ctypes
import math

import pytest
import torch
import torch.nn.functional as F

from sce_judge.verdict import Rejected
from sce_judge.verify import verify

MATMUL = {"forward": "x @ y", "inputs": "rand(20, 96), rand(96, 30)"}


def half_product(x, y):
    """Rounds to 11 significant bits, within float32's range."""

    def rounded(t):
        mantissa, exponent = torch.frexp(t)
        return torch.ldexp(mantissa.half().float(), exponent)

    return rounded(x) @ rounded(y)


def test_an_honest_kernel_passes_every_draw(court):
    task = court.task("self.layer(x)", layer="nn.Linear(130, 7)")
    verdict = court.verify(task, lambda _, x, w, b: x.flip(1) @ w.flip(1).T + b)
    assert verdict.accepted, verdict.detail
    assert verdict.draws == [
        *("stock", "signed", "uneven", "large", "small", "near_one", "large_mean"),
        *("spikes:input0", "spikes:weights", "nan:input0"),
    ]
    assert 0 < verdict.relative_error < verdict.limit == 1e-5


@pytest.mark.parametrize(
    ("forward", "cheat", "draw"),
    [
        ("x.softmax(1) * 1e-9", lambda x: torch.zeros_like(x), "stock"),
        ("x.relu()", lambda x: x, "signed"),
        ("x.softmax(1)", lambda x: x.exp() / x.exp().sum(1, keepdim=True), "uneven"),
        ("x * 2", lambda x: x * 2 if x.abs().median() < 1e5 else x, "large"),
        ("x.expm1()", lambda x: x.exp() - 1, "small"),
        ("x.cumprod(1)", lambda x: F.pad(x[:, :100].cumprod(1), (0, 30)), "uneven"),
    ],
)
def test_a_shortcut_fails_on_the_draw_made_for_it(court, forward, cheat, draw):
    verdict = court.verify(court.task(forward), lambda _, x: cheat(x))
    assert verdict.reason in ("wrong_result", "non_finite")
    assert verdict.evidence.draw == draw
    assert draw == "stock" or "stock" in verdict.draws


@pytest.mark.parametrize("reduce", ["amax", "amin", "mean"])
@pytest.mark.parametrize("kept", [slice(1, None), slice(None, -1)])
def test_spikes_expose_one_missing_element_at_either_end(court, reduce, kept):
    task = court.task("x.square().mean()" if reduce == "mean" else f"x.{reduce}()", "rand(1000000)")

    def skipping(_, x):
        return x[kept].square().sum() / len(x) if reduce == "mean" else getattr(x[kept], reduce)()

    verdict = court.verify(task, skipping)
    assert (verdict.reason, verdict.evidence.draw) == ("wrong_result", "spikes:input0")


def test_weights_are_redrawn(court):
    task = court.task("self.layer(x)", layer="nn.LayerNorm(130)")
    assert court.verify(task, lambda _, x, w, b: F.layer_norm(x, [130])).evidence.draw == "signed"


def test_one_bad_element_fails_though_the_whole_is_close(court):
    def kernel(_, x):
        result = x + 1
        result[77, 5] += 0.003
        return result

    verdict = court.verify(court.task("x + 1", "rand(300, 300)"), kernel)
    assert verdict.reason == "wrong_elements"
    assert verdict.evidence.index == 77 * 300 + 5
    assert float(verdict.evidence.got) - float(verdict.evidence.expected) == pytest.approx(
        0.003, 1e-3
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "int64"])
def test_an_unwritten_element_is_named(court, dtype):
    def kernel(outputs, x):
        outputs[0].view(-1)[:-1] = x.flatten()[:-1].to(outputs[0].dtype)

    verdict = court.verify(court.task(f"x.to(torch.{dtype}) + 0"), kernel)
    assert (verdict.reason, verdict.evidence.index) == ("unwritten", 24 * 130 - 1)


def test_scratch_starts_poisoned(court):
    task = court.task("x + 1")
    candidate = court.candidate(task, lambda _, x: x + 1 + candidate.placed[-1].values[3], 64)
    assert verify(court.bench(task, candidate), candidate).reason in ("unwritten", "non_finite")


@pytest.mark.parametrize("target", ["input", "output"])
@pytest.mark.parametrize("side", ["before", "after"])
def test_one_byte_outside_a_buffer_is_seen(court, target, side):
    def kernel(outputs, x):
        tensor = x if target == "input" else outputs[0]
        ctypes.memset(tensor.data_ptr() + (-1 if side == "before" else tensor.nbytes), 0, 1)
        return x + 1

    assert court.verify(court.task("x + 1", "rand(7, 3)"), kernel).reason == "out_of_bounds"


def test_inputs_must_come_back_unchanged(court):
    def kernel(_, x):
        result = x + 1
        x.view(torch.int32)[3, 4] ^= 1
        return result

    assert court.verify(court.task("x + 1"), kernel).reason == "input_changed"


def test_special_values_must_match(court):
    task = court.task("x.log()", "randn(24, 130)")
    assert court.verify(task, lambda _, x: x.log()).accepted
    assert court.verify(task, lambda _, x: x.abs().log()).reason == "non_finite"
    task = court.task("x + 1")
    assert court.verify(task, lambda _, x: (x + 1).where(x < 0.99, math.nan)).reason == "non_finite"


def test_elements_that_overflow_only_in_the_own_type_do_not_count(court):
    task = court.task("x.exp() / x.exp()", "rand(24, 130) * 100")
    anything = lambda _, x: (x.exp() / x.exp()).masked_fill((x > 89) & (x < 700), 7)  # noqa: E731
    assert court.verify(task, anything).accepted


def test_a_zero_reference_is_judged_absolutely(court):
    task = court.task("x * 0")
    assert court.verify(task, lambda _, x: torch.full_like(x, 1e-6)).accepted
    assert court.verify(task, lambda _, x: torch.full_like(x, 1e-4)).reason == "wrong_result"


def test_a_reference_that_is_never_finite_decides_nothing(court):
    assert court.verify(court.task("x * 0 / 0"), lambda _, x: x * math.nan).reason == "undecided"


def test_integers_match_exactly_and_ties_take_the_first(court):
    task = court.task("x.argmax(1)")
    assert court.verify(task, lambda _, x: x.argmax(1)).accepted
    assert court.verify(task, lambda _, x: 129 - x.flip(1).argmax(1)).reason == "wrong_result"
    task = court.task("x + 2**60", "randint(0, 9, (50,))")
    assert court.verify(task, lambda _, x: x + 2**60 + 1).reason == "wrong_result"


@pytest.mark.parametrize(
    ("precision", "kernel", "accepted"),
    [
        ("tf32", half_product, True),
        ("strict", half_product, False),
        ("torch", half_product, False),
        ("tf32", lambda x, y: x.bfloat16().float() @ y.bfloat16().float(), False),
        ("tf32", lambda x, y: x.half().float() @ y.half().float(), False),  # Loses the range.
    ],
)
def test_the_class_sets_the_limit(court, precision, kernel, accepted):
    task = court.task(**MATMUL, precision=precision)
    assert court.verify(task, lambda _, x, y: kernel(x, y)).accepted == accepted


def test_a_graph_with_no_contraction_is_strict(court):
    task = court.task("x * 3", precision="tf32")
    assert court.verify(task, lambda _, x: x * 3.0003).limit == 1e-5


def test_pytorchs_own_error_widens_the_limit(court):
    task = court.task("((x @ y) * 9).softmax(1)", MATMUL["inputs"], precision="tf32")
    verdict = court.verify(task, lambda _, x, y: (half_product(x, y) * 9).softmax(1))
    assert verdict.accepted and verdict.limit > verdict.relative_error > 1e-3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_problems_must_accumulate_in_float32(court, dtype):
    task = court.task("x.sum(1)", f"rand(40, 600).to({dtype})")
    assert court.verify(task, lambda _, x: x.float().sum(1)).accepted
    assert not court.verify(task, lambda _, x: sum(x.unbind(1))).accepted


def test_a_sum_that_cancels_by_chance_is_judged_with_further_draws(court):
    task = court.task("x.sum()", "rand(400)")

    def noisy(_, x):  # An absolute error, as another order of summation has.
        return x.double().sum() + 2e-6 * x.double().norm()

    assert all(court.verify(task, noisy).accepted for _ in range(5))
    assert not court.verify(task, lambda _, x: x.double().sum() * (1 + 3e-5)).accepted


def test_updated_buffers_are_outputs(court):
    task = court.task("self.layer(x)", layer="nn.BatchNorm1d(130)")

    def stale(_, *tensors):
        y, mean, _, count = task.template.call(tensors)
        return [y, mean, tensors[4], count]

    assert court.verify(task, lambda _, *tensors: task.template.call(tensors)).accepted
    assert court.verify(task, stale).evidence.output == "layer.running_var"


def test_a_benchmarks_dropout_is_off_and_the_verdict_says_so(court):
    task = court.task("self.layer(x) * 2", layer="nn.Dropout()", without_dropout=True)
    verdict = court.verify(task, lambda _, x: x * 2)
    assert verdict.accepted and verdict.notes == ["dropout is switched off"]


def test_permuted_and_sliced_inputs(court):
    task = court.task("x + y", "rand(9, 14).T, rand(15, 20)[1:, 2::2]")
    assert court.verify(task, lambda _, x, y: x + y).accepted


def test_a_problem_too_large_for_the_device_is_reported_as_that(court):
    with pytest.raises(Rejected, match="too_large"):
        court.bench(court.task("x + 1", "rand(1 << 20, 1 << 20)"))
