"""The rules for timelines, wins and flags, on data made by hand."""

import random

import pytest
from problems import source_of

from sce_judge.bench import Bench
from sce_judge.flags import find_flags
from sce_judge.foreign.activity import Activity, check_origin, check_span, qualified_name
from sce_judge.timing import is_faster
from sce_judge.verdict import Rejected

OWN = Activity("void mine::scale<4>(at::Accessor<float>)", 0, 30, True, [])
FILL = Activity("void at::native::kernel<4, at::native::FillFunctor<float>>()", 30, 31, False, [])
SORT = Activity("void at::native::radixSort()", 31, 41, True, ["aten::sort", "aten::copy_"])


def reason_of(check, *arguments):
    with pytest.raises(Rejected) as caught:
        check(*arguments)
    return caught.value.verdict.reason


def test_only_own_kernels_fills_copies_and_declared_fallbacks_may_run():
    assert check_origin([OWN, FILL], []) == 0
    assert check_origin([OWN, SORT], ["aten.sort"]) == 0.25
    assert reason_of(check_origin, [OWN, SORT], []) == "library_call"
    assert (
        reason_of(check_origin, [Activity("gemv2T_kernel", 0, 1, False, [])], []) == "library_call"
    )
    assert reason_of(check_origin, [FILL, SORT], ["sort"]) == "no_kernel"
    assert qualified_name("if<(1)>::type a::(anonymous namespace)::f<4, b::c>(at::X)") == "a::f"


def test_work_must_lie_within_the_timed_span():
    check_span([OWN, SORT], 41)
    assert reason_of(check_span, [OWN, SORT], 35) == "escaped_timing"
    assert reason_of(check_span, [Activity("early", -900, -880, True, [])], 5) == "escaped_timing"


@pytest.mark.parametrize(("calls", "noise"), [(5, 0.01), (15, 0.1)])
def test_noise_is_seldom_a_win_and_a_real_gain_is(calls, noise):
    draw = random.Random(0)

    def times(median_ms):
        return [median_ms * draw.lognormvariate(0, noise) for _ in range(calls)]

    assert sum(is_faster(times(2), times(2)) for _ in range(1000)) <= 10
    assert sum(is_faster(times(2 / (1 + 5 * noise)), times(2)) for _ in range(1000)) >= 950


@pytest.mark.parametrize(
    ("forward", "flags"),
    [
        ("self.layer(x).relu()", []),
        ("x.softmax(1) / 1e4", ["tiny_output"]),
        ("self.layer(x * 0)", ["ignores_input"]),
        ("self.layer(x).softmax(1).sum(1)", ["ignores_input"]),
        ("(x - x.mean(1, keepdim=True)).mean(1)", ["ignores_input", "tiny_output"]),
    ],
)
def test_problems_that_say_little_are_flagged(eval_session, task_of, forward, flags):
    task = task_of(source_of(forward, "rand(23, 131)", "nn.Linear(131, 17)"))
    assert find_flags(Bench(eval_session, task, [], tightly=True)) == flags
