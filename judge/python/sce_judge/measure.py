"""The time that is reported: a fresh one, taken in turns with the baselines."""

import math
import statistics
from typing import Any

import torch

from sce_judge import checks
from sce_judge.baselines import Baseline, baselines_for
from sce_judge.bench import Bench
from sce_judge.candidate import CallTime, Candidate
from sce_judge.draws import STOCK
from sce_judge.generated import Generated
from sce_judge.timing import is_faster, loop_wall_ms, summarize
from sce_judge.verdict import Verdict
from sce_runtime.calls import sce_write

_BUDGET_MS, _FEWEST_ROUNDS, _MOST_ROUNDS = 10.0, 5, 15
# After so many rounds, a baseline that is this much slower than another is not timed further.
_ROUNDS_FOR_LOSERS, _LOSER_FACTOR = 3, 1.2
_LOOP_LOSER_FACTOR = 2  # A warm L2 can make a loop faster than a cold call.
_LOOKUPS = ("gather", "scatter", "embedding")


def measure(bench: Bench, candidate: Candidate) -> dict[str, Any]:
    """As Measurement in judge/verdict.h. Raises Rejected."""
    return measure_repeatedly(bench, candidate, 1, with_baselines=True)[0]


def measure_repeatedly(
    bench: Bench, candidate: Candidate, repeats: int, with_baselines: bool
) -> list[dict[str, Any]]:
    """Without baselines, eager PyTorch still checks the timed calls."""
    bench.admit(candidate)
    bench.keep_given_integers()
    bench.draw(STOCK)
    with baselines_for(bench, only_eager=not with_baselines) as baselines:
        for baseline in baselines:
            with bench.session.phase(f"prepare_{baseline.name}"):
                baseline.run(record=False)
                baseline.run(record=False)
        return [_measure_once(bench, baselines, with_baselines) for _ in range(repeats)]


def _measure_once(bench: Bench, baselines: list[Baseline], has_all: bool) -> dict[str, Any]:
    verdict = Verdict(notes=list(bench.task.notes))
    calls: list[CallTime] = []
    for baseline in baselines:
        baseline.times_ms = []
    bench.poison()
    warm_ms = bench.call().total_ms
    bench.check_memory()
    rounds = int(_BUDGET_MS / warm_ms) if warm_ms else 0
    with bench.session.warmers.paused():
        for number in range(min(max(rounds, _FEWEST_ROUNDS), _MOST_ROUNDS)):
            calls.append(_round(bench, baselines, number, verdict))
        timing = summarize([call.total_ms for call in calls])
        bench.check_time(timing["median_ms"])
        wall_ms = _time_loops(bench, baselines, timing["median_ms"])
    best = min(filter(_competes, baselines), key=_median_ms, default=None) if has_all else None
    total_ms = sum(call.total_ms for call in calls)
    return {
        "verdict": verdict,
        "candidate": timing,
        "eager_ms": _median_ms(baselines[0]),
        "best_torch_ms": _median_ms(best) if best else 0.0,
        "best_torch": best.name if best else "",
        "wall_ms": wall_ms,
        "best_torch_wall_ms": min(
            (b.wall_ms for b in baselines if b.in_class and b.wall_ms), default=0.0
        ),
        "wins": best is not None and is_faster([call.total_ms for call in calls], best.times_ms),
        "baselines": [
            {
                "name": b.name,
                "timing": summarize(b.times_ms),
                "failure": b.failure,
                "wall_ms": b.wall_ms,
            }
            for b in baselines
        ],
        "fallback_share": sum(call.fallback_ms for call in calls) / total_ms if total_ms else 0.0,
    }


def _time_loops(bench: Bench, baselines: list[Baseline], device_ms: float) -> float:
    """Gives the candidate's wall time, and sets the baselines'. Zero where there is none.

    A loop would take a program that counts in its state, as in a cache's position, out of range.
    A pass of training is never called by itself.
    """
    candidate, task, effects = bench.candidate, bench.task, bench.task.template.effects
    indexes = any(task.trace.calls(lambda name: "index" in name or name in _LOOKUPS))
    counts = any(not task.inputs[slot].dtype.is_floating_point for slot in effects.mutated)
    if task.training or (indexes and counts):
        return 0.0
    if not (isinstance(candidate, Generated) and device_ms and bench.inputs):
        return 0.0
    program = candidate.as_shipped(task)
    tensors = [t.clone() if i in effects.mutated else t for i, t in enumerate(bench.inputs)]
    written = [(tensors[slot], effects.updates.index(slot)) for slot in effects.written]

    def call() -> None:
        outputs = program.run(tensors)
        if written:
            sce_write([(tensor, outputs[output]) for tensor, output in written])

    with bench.session.phase("wall_clock"):
        with task.tf32.applied(), torch.no_grad():
            call()
            call()  # The second call on a stream makes its graph.
            wall_ms = loop_wall_ms(bench.device, call, device_ms)
        for baseline in baselines:
            best_ms = min(
                (b.wall_ms for b in baselines if b.in_class and b.wall_ms), default=math.inf
            )
            if baseline.times_ms and _median_ms(baseline) < _LOOP_LOSER_FACTOR * best_ms:
                baseline.time_loop()
    return wall_ms


def _round(bench: Bench, baselines: list[Baseline], number: int, verdict: Verdict) -> CallTime:
    """Times each once on new inputs. The order turns, so that none always follows the same one."""
    bench.draw(STOCK)
    bench.poison()
    # The last of the plain eager ones is in the task's class, and checks the candidate's outputs.
    witness = [baseline for baseline in baselines if baseline.can_witness][-1]
    best_ms = min(map(_median_ms, filter(_competes, baselines)), default=0.0)
    turns: list[Baseline | None] = [None]
    for baseline in baselines:
        beaten = number >= _ROUNDS_FOR_LOSERS and _median_ms(baseline) > _LOSER_FACTOR * best_ms
        if baseline in (witness, baselines[0]) or not beaten:
            turns.append(baseline)
    first = number % len(turns)
    time, expected = CallTime(), None
    for turn in turns[first:] + turns[:first]:
        if turn is None:
            time = bench.call()
            bench.check_memory()
            continue
        with bench.session.phase("baselines"):
            if turn is witness:
                expected = turn.run()
            else:
                turn.run()
    verdict.add(checks.check_quickly(bench, expected, slack=1))
    return time


def _competes(baseline: Baseline) -> bool:
    return baseline.in_class and bool(baseline.times_ms)


def _median_ms(baseline: Baseline) -> float:
    return statistics.median(baseline.times_ms) if baseline.times_ms else 0.0
