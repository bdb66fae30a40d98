"""Checks a deep program a few kernels at a time, on the values that really reach them.

Rounding errors add up through fifty layers until they could hide a wrong kernel. So the program
says at checkpoints which of the problem's values a buffer holds. Each is compared with a reference
that starts from the earlier ones, as the kernels left them. A false claim only gets it rejected.
"""

from collections.abc import Iterator

import torch
from torch import fx

from sce_judge import checks
from sce_judge.bench import Bench
from sce_judge.expected import Expected
from sce_judge.generated import Checkpoint, Generated
from sce_judge.parts import Part, last_uses
from sce_judge.trace import Trace, value_of
from sce_judge.verdict import Verdict
from sce_torch.problem_origins import origin_of

_CONTRACTIONS_FOR_A_CHECKPOINT = 4


def can_check(bench: Bench) -> bool:
    trace = bench.task.trace
    if not (trace.is_deep and isinstance(bench.candidate, Generated)):
        return False
    return len(_checkpoints(bench)) * _CONTRACTIONS_FOR_A_CHECKPOINT >= trace.contractions


def check(bench: Bench) -> tuple[Verdict, set[int]]:
    """Runs the candidate. Also gives the outputs that this draw proves. Raises Rejected."""
    task, checkpoints, verdict = bench.task, _checkpoints(bench), Verdict()
    traces = [trace for trace in (task.trace, task.stable_trace) if trace]
    plans = [_parts_of(trace, checkpoints) for trace in traces]
    unneeded = last_uses(plans[0])
    given = {n: t for trace in traces for n, t in zip(trace.inputs, bench.inputs, strict=True)}
    values: dict[str, torch.Tensor] = {}

    def expecting(number: int) -> Iterator[Expected]:
        for parts in plans:
            starts = parts[number].inputs
            tensors = [given[n] if n in given else values[origin_of(n).call] for n in starts]
            yield Expected(task, tensors, bench.seed, parts[number])

    def proves(number: int, got: torch.Tensor, name: str) -> bool:
        value = checks.Value(got, name, 0, expecting(number), may_round=True)
        finding = checks.check_value(bench, value, verdict)
        for node in unneeded[number]:
            # A call may have other outputs than its result, as batch norm has its statistics.
            if task.trace.results.get(call := origin_of(node).call) is node:
                values.pop(call, None)
        return finding.counts or finding.is_absolutely_close(task.limit(got.dtype))

    bench.poison()
    all_proven = True
    for number, held in enumerate(bench.call_to_each(checkpoints)):
        node = task.trace.results[checkpoints[number].call]
        origin = origin_of(node)
        values[origin.call] = _as_traced(held, node)
        all_proven &= proves(number, values[origin.call], f"{origin.call} in line {origin.line}")
    bench.check_memory()
    proven = {
        output
        for output, got in enumerate(bench.outputs)
        if proves(len(checkpoints) + output, got, task.output_names[output]) and all_proven
    }
    verdict.draws = [f"{name} by region" for name in verdict.draws]
    return verdict, proven


def _checkpoints(bench: Bench) -> list[Checkpoint]:
    """Those that name a value of the judge's own trace, once each."""
    assert isinstance(bench.candidate, Generated)
    results = bench.task.trace.results
    found: dict[str, Checkpoint] = {}
    for each in bench.candidate.checkpoints:
        value = value_of(results[each.call]) if each.call in results else None
        if value is not None and (value.numel(), value.dtype) == (each.elements, each.dtype):
            found.setdefault(each.call, each)
    return [*found.values()]


def _parts_of(trace: Trace, checkpoints: list[Checkpoint]) -> list[Part]:
    """One for each checkpoint, then one for each output.

    A kernel may use a value before it has rounded it, so no part starts from one of its own step.
    That holds for an output too, if a checkpoint is made of it.
    """
    known: set[fx.Node] = set()
    parts: list[Part] = []
    early: dict[fx.Node, Part] = {}
    outputs = {*trace.outputs} - {trace.results[each.call] for each in checkpoints}
    for number, each in enumerate(checkpoints):
        if number and each.steps > checkpoints[number - 1].steps:
            known.update(part.outputs[0] for part in parts[len(known) :])
        parts.append(Part.ending_in(trace.results[each.call], trace, known))
        for node in outputs.intersection(parts[-1].nodes) - early.keys():
            early[node] = Part.ending_in(node, trace, known)
    known.update(part.outputs[0] for part in parts)
    return parts + [early.get(node) or Part.ending_in(node, trace, known) for node in trace.outputs]


def _as_traced(held: torch.Tensor, node: fx.Node) -> torch.Tensor:
    """A copy, with the shape and the order of dimensions that the trace has."""
    value = value_of(node)
    like = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return torch.empty_like(like, device=held.device).copy_(held.reshape(value.shape))
