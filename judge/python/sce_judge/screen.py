"""The quick draw and the time by which a generation's children are ranked."""

import logging
import math
import statistics
from dataclasses import dataclass, field

import torch

from sce_judge import checks, draws
from sce_judge.bench import Bench
from sce_judge.candidate import CallTime, Candidate
from sce_judge.verdict import Rejected, Verdict

_SLACK = 4  # PyTorch's result is itself off, by about one limit at the most.
_LOSER_FACTOR, _LOSER_MARGIN_MS = 1.08, 0.015
_TIMING_BUDGET_MS, _FEWEST_CALLS, _MOST_CALLS = 6.0, 3, 11
_FEW_STEPS = 3

_log = logging.getLogger(__name__)


@dataclass
class Screening:
    verdict: Verdict
    latency_ms: float = 0.0
    calls: int = 0
    step_ms: list[float] = field(default_factory=list)


def screen(bench: Bench, batch: list[Candidate], best_ms: float) -> list[Screening]:
    bench.keep_given_integers()
    # The size of the values between layers decides which kernels run, and so it must be the own.
    bench.draw(
        draws.STOCK if bench.task.trace.contractions > 1 else draws.quick_draw(bench.domains)
    )
    eager = None
    try:
        with bench.session.phase("quick_reference"):
            eager = [output.contiguous() for output in bench.expected.eager()]
    except torch.OutOfMemoryError:
        _log.warning("%s: eager PyTorch is out of memory; screening in float64", bench.task.name)
    best_ms = best_ms or math.inf
    screenings = []
    for candidate in batch:
        try:
            bench.admit(candidate)
            bench.poison()
            first, times_ms = _time(bench, best_ms)
            bench.check_memory()
            verdict = checks.check_quickly(bench, eager, _SLACK)
            latency_ms = statistics.median(times_ms)
            bench.check_time(latency_ms)
        except Rejected as rejected:
            screenings.append(Screening(rejected.verdict))
            bench.restore()
            continue
        best_ms = min(best_ms, latency_ms)
        step_ms = first.step_ms if len(first.step_ms) > 1 else []
        screenings.append(
            Screening(verdict, latency_ms, len(times_ms) if latency_ms else 0, step_ms)
        )
    return screenings


def _time(bench: Bench, best_ms: float) -> tuple[CallTime, list[float]]:
    with bench.session.warmers.paused():
        first = bench.call(time_steps=True)
        if first.exposed:  # Loading its code held the device up.
            first = bench.call(time_steps=True)
        # The events between many steps add up, and keep launches from overlapping.
        whole_ms = first.total_ms
        if whole_ms > 0 and len(first.step_ms) > _FEW_STEPS:
            whole_ms = bench.call().total_ms
        if whole_ms == 0 or whole_ms > _LOSER_FACTOR * best_ms + _LOSER_MARGIN_MS:
            return first, [whole_ms]
        calls = min(max(int(_TIMING_BUDGET_MS / whole_ms), _FEWEST_CALLS), _MOST_CALLS)
        return first, [whole_ms, *(bench.call().total_ms for _ in range(calls - 1))]
