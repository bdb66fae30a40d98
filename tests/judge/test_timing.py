"""Screening and measuring, with made-up clocks in place of a GPU's."""

import pytest
import torch

from sce_judge import baselines, timing
from sce_judge.candidate import CallTime
from sce_judge.draws import STOCK
from sce_judge.measure import measure
from sce_judge.screen import screen
from sce_judge.verdict import Rejected


def taking(time_ms, candidate):
    call = candidate.call
    candidate.call = lambda *args: call(*args) and CallTime(time_ms)
    return candidate


@pytest.fixture
def clock(monkeypatch):
    """Gives each baseline the time under its name, and records the flags that it ran with."""
    times_ms, flags = {}, {}
    real = baselines.Baseline._in_setting

    def in_setting(self, work):
        def timed():
            backends = torch.backends
            flags[self.name] = (
                backends.cuda.matmul.allow_tf32,
                backends.cudnn.allow_tf32,
                backends.cudnn.benchmark,
            )
            return work()[0], times_ms[self.name], False

        return real(self, timed)

    monkeypatch.setattr(baselines.Baseline, "_in_setting", in_setting)
    monkeypatch.setattr(torch, "compile", lambda model, **_: model)
    return times_ms, flags


def test_a_bad_child_costs_only_itself_and_a_loser_is_timed_once(court):
    task = court.task("x * y", "rand(9, 5), randint(0, 3, (9, 5))")
    kernels = [lambda _, x, y: x * y, lambda _, x, y: x * y.add_(1), lambda _, x, y: x + y]
    batch = [court.candidate(task, kernels[i]) for i in (0, 1, 2, 0, 0)]
    batch = [taking(ms, c) for ms, c in zip((2, 1, 1, 2.02, 3), batch, strict=True)]
    screenings = screen(court.bench(task, *batch), batch, 0)
    assert [(s.verdict.reason, s.latency_ms, s.calls) for s in screenings] == [
        ("accepted", 2, 3),
        ("input_changed", 0, 0),
        ("wrong_result", 0, 0),
        ("accepted", 2.02, 3),
        ("accepted", 3, 1),
    ]


def test_screening_does_not_reject_a_kernel_for_being_better_than_pytorch(court):
    task = court.task("(x + 1e5) - 1e5")
    exact = court.candidate(task, lambda _, x: x)
    assert screen(court.bench(task, exact), [exact], 0)[0].verdict.accepted


def test_a_result_kept_from_an_earlier_call_fails_while_timed(court, clock):
    clock[0].update(eager=1, compile=1)
    task, kept = court.task("x + 1"), []
    cached = court.candidate(task, lambda _, x: kept.append(x + 1) or kept[0])
    with pytest.raises(Rejected, match="wrong_result"):
        measure(court.bench(task, cached), cached)


@pytest.mark.parametrize(
    ("precision", "best", "names"),
    [
        ("tf32", "eager", ["eager", "eager_tf32", "cudnn_benchmark", "compile"]),
        ("strict", "cudnn_benchmark", ["eager", "eager_strict", "cudnn_benchmark", "compile"]),
    ],
)
def test_best_pytorch_is_the_fastest_in_the_class(court, clock, precision, best, names):
    times_ms, flags = clock
    times_ms.update(eager=1, eager_tf32=3, eager_strict=3, cudnn_benchmark=2, compile=4)
    layer = "nn.Sequential(nn.Conv1d(3, 4, 3), nn.BatchNorm1d(4), nn.Linear(7, 2))"
    task = court.task("self.layer(x)", "rand(5, 3, 9)", layer, precision)
    honest = taking(0.5, court.candidate(task, lambda _, *tensors: task.template.call(tensors)))
    result = measure(court.bench(task, honest), honest)
    assert [baseline["name"] for baseline in result["baselines"]] == names
    assert (result["best_torch"], result["eager_ms"]) == (best, 1)
    assert (result["candidate"]["median_ms"], result["candidate"]["calls"]) == (0.5, 15)
    tf32 = precision == "tf32"
    assert flags["eager"] == (False, True, False)
    assert flags["cudnn_benchmark"] == (tf32, tf32, True)
    assert flags["compile"] == (tf32, tf32, False)


def test_the_serving_suite_adds_max_autotune(court, clock, monkeypatch):
    modes = []
    monkeypatch.setattr(torch, "compile", lambda model, mode, **_: modes.append(mode) or model)
    clock[0].update(eager=3, compile=2, compile_tuned=1)
    task = court.task_of({"suite": "serving", "id": 46, "shape": "small"})
    honest = taking(0.5, court.candidate(task, lambda _, *tensors: task.template.call(tensors)))
    assert measure(court.bench(task, honest), honest)["best_torch"] == "compile_tuned"
    assert modes == [None, "max-autotune-no-cudagraphs"]


def test_a_baseline_that_fails_is_recorded(court, clock):
    clock[0].update(eager=3, eager_tf32=3, decomposed=2)  # The clock of `compile` raises.
    inputs = "rand(1, 2, 8, 4), rand(1, 2, 8, 4), rand(1, 2, 8, 4)"
    task = court.task(
        "F.scaled_dot_product_attention(x, y, z, is_causal=True)", inputs, precision="tf32"
    )
    honest = court.candidate(task, lambda _, *tensors: task.template.call(tensors))
    result = measure(court.bench(task, honest), honest)
    assert result["best_torch"] == "decomposed"
    assert result["baselines"][-1] == {
        "name": "compile",
        "timing": {},
        "wall_ms": 0.0,
        "failure": "KeyError: 'compile'",
    }


def test_the_shortest_possible_time_allows_for_l2():
    assert timing.shortest_possible_ms(3_050_000_000, 50_000_000, 3e12) == 1
    assert timing.shortest_possible_ms(1000, 50_000_000, 3e12) == 0


def test_the_spread_is_the_interquartile_range_over_the_median():
    summary = timing.summarize([9, 10, 11, 8, 50])
    assert (summary["median_ms"], summary["spread"], summary["max_ms"]) == (10, 0.2, 50)


def test_a_baseline_gets_the_weights_of_modules_that_a_closure_holds(court):
    task = court.task("self.call(x)", layer="m = nn.Linear(130, 3); self.call = lambda x: m(x)")
    bench = court.bench(task)
    bench.draw(STOCK)
    eager = baselines.Baseline(bench, "eager", task.tf32)
    torch.testing.assert_close(eager.run(), [torch.nn.functional.linear(*bench.inputs)])
