"""The quick draw and the time by which a generation's children are ranked."""

import logging
import math
import statistics
from dataclasses import dataclass, field

import torch

from sce_judge import checks, draws
from sce_judge.bench import Bench
from sce_judge.candidate import Candidate
from sce_judge.verdict import Rejected, Verdict

_SLACK = 4  # PyTorch's result is itself off, by about one limit at the most.
_LOSER_FACTOR, _LOSER_MARGIN_MS = 1.08, 0.015
_TIMING_BUDGET_MS, _FEWEST_CALLS, _MOST_CALLS = 6.0, 3, 11
_FEWEST_STEP_CALLS, _MOST_STEP_CALLS = 2, 5
_LONGEST_STAMP_MS = 0.003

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
            times_ms, step_ms = _time(bench, best_ms)
            bench.check_memory()
            verdict = checks.check_quickly(bench, eager, _SLACK)
            latency_ms = statistics.median(times_ms)
            bench.check_time(latency_ms)
        except Rejected as rejected:
            screenings.append(Screening(rejected.verdict))
            bench.restore()
            continue
        best_ms = min(best_ms, latency_ms)
        screenings.append(
            Screening(verdict, latency_ms, len(times_ms) if latency_ms else 0, step_ms)
        )
    return screenings


def _time(bench: Bench, best_ms: float) -> tuple[list[float], list[float]]:
    """The times of whole calls, and each step's share of one if there are several steps."""
    with bench.session.warmers.paused():
        first = bench.call()
        has_steps = len(first.step_ms) > 1
        if first.exposed or (has_steps and first.total_ms):  # Its code and its graph were loaded.
            first = bench.call()
        times_ms = [first.total_ms]
        if first.total_ms == 0:
            return times_ms, first.step_ms if has_steps else []
        affordable = int(_TIMING_BUDGET_MS / first.total_ms)
        if first.total_ms <= _LOSER_FACTOR * best_ms + _LOSER_MARGIN_MS:
            calls = min(max(affordable, _FEWEST_CALLS), _MOST_CALLS)
            times_ms += [bench.call().total_ms for _ in range(calls - 1)]
        if not has_steps:
            return times_ms, []
        calls = min(max(affordable, _FEWEST_STEP_CALLS), _MOST_STEP_CALLS)
        stamped_ms = [bench.call(time_steps=True).step_ms for _ in range(calls)]
        return times_ms, shares_of_steps(stamped_ms, statistics.median(times_ms))


def shares_of_steps(stamped_ms: list[list[float]], whole_ms: float) -> list[float]:
    """Takes out what reading the clock after each step has added to those calls."""
    step_ms = [statistics.median_low(each) for each in zip(*stamped_ms, strict=True)]
    stamp_ms = min(max((sum(step_ms) - whole_ms) / len(step_ms), 0), _LONGEST_STAMP_MS)
    return [max(each - stamp_ms, each / 8) for each in step_ms]
