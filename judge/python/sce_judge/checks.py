"""Judges the outputs that the last call left on the bench."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from sce_judge import arena, precision
from sce_judge.bench import Bench
from sce_judge.draws import GIVEN, STOCK
from sce_judge.expected import Expected
from sce_judge.kernels import Piece
from sce_judge.precision import Finding
from sce_judge.verdict import Evidence, Rejected, Verdict

# An output with fewer elements than this may be near zero by chance, where any order of summation
# has a large relative error. If it misses narrowly, it is judged together with further draws.
_FEW_ELEMENTS = 32
_NARROW_MISS_FACTOR = 100
_POOLED_DRAWS = 8
_SCALED_DRAWS = ("large", "small", "uneven", "spikes")


@dataclass(frozen=True)
class Value:
    """An output, or an intermediate."""

    got: torch.Tensor
    name: str
    number: int  # Among the outputs of each of `answers`.
    answers: Iterator[Expected]  # With ties broken as PyTorch happens to, then by position.
    # Where the program's last step is exact, a value near a tie that rounds the other way would be
    # all the error there is. This allows what a step that rounds is allowed: its last place.
    may_round: bool


def check(bench: Bench) -> Verdict:
    """Against the float64 reference. Raises Rejected."""
    verdict = Verdict()
    for output in range(len(bench.outputs)):
        check_output(bench, output, verdict)
    return verdict


def check_output(bench: Bench, output: int, verdict: Verdict) -> Finding:
    """Adds what was passed to `verdict`. Raises Rejected."""
    value = Value(
        bench.outputs[output],
        bench.task.output_names[output],
        output,
        bench.answers(),
        may_round=bench.current == GIVEN,
    )
    finding, expected = _judge(bench, value)
    if _missed_by_chance(value.got, finding):
        finding, expected = _judge_pooled(bench, output), bench.expected
    return _conclude(bench, value, finding, expected, verdict)


def check_value(bench: Bench, value: Value, verdict: Verdict) -> Finding:
    """As check_output, but on this draw alone."""
    return _conclude(bench, value, *_judge(bench, value), verdict)


def _conclude(
    bench: Bench, value: Value, finding: Finding, expected: Expected, verdict: Verdict
) -> Finding:
    if not finding.passed:
        if _tests_overflow(bench, value, expected, finding):
            return Finding("accepted", finding.totals, math.inf)
        raise Rejected(_rejection(bench, value.got, value.name, finding))
    if finding.counts:
        error = finding.totals.relative_error
        verdict.add(Verdict(draws=[bench.current.name], relative_error=error, limit=finding.limit))
    verdict.add(Verdict(notes=expected.notes))
    return finding


def check_quickly(bench: Bench, eager: Sequence[torch.Tensor] | None, slack: float) -> Verdict:
    """Accepts what is within `slack` limits of PyTorch's result. Leaves the rest to `check`."""
    if eager is None:
        return check(bench)
    verdict = Verdict(draws=[bench.current.name])
    for output, (got, expected) in enumerate(zip(bench.outputs, eager, strict=True)):
        finding = compare_with_eager(bench, output, expected, slack)
        if _is_unwritten(got, finding):
            raise Rejected(_rejection(bench, got, bench.task.output_names[output], finding))
        if not finding.passed:
            return check(bench)
        verdict.add(Verdict(relative_error=finding.totals.relative_error, limit=finding.limit))
    return verdict


def compare_with_eager(bench: Bench, output: int, eager: torch.Tensor, slack: float) -> Finding:
    got = bench.outputs[output]
    limit = slack * bench.task.limit(got.dtype)
    if got.is_floating_point():
        limit = max(limit, slack * torch.finfo(got.dtype).eps / 2)
    with bench.session.phase("compare"):
        return precision.check_plainly(bench.device, got, [Piece(eager)], limit)


def judge_fully(
    bench: Bench,
    expected: Expected,
    output: int,
    got: torch.Tensor,
    own: torch.Tensor,
    limit: float,
) -> Finding:
    """Allows for the error of `own`, and failing that, for how ill-conditioned the draw is."""

    def allowing_for(perturbed: torch.Tensor | None) -> Finding:
        return expected.using(
            output,
            lambda pieces: precision.check_fully(bench.device, got, pieces, own, limit, perturbed),
        )

    with bench.session.phase("own_error"):
        finding = allowing_for(None)
    if finding.reason in ("wrong_result", "wrong_elements"):
        with bench.session.phase("conditioning"):
            findings = map(allowing_for, expected.perturbed(output))
            finding = next((each for each in findings if each.passed), finding)
    return finding


def _judge(bench: Bench, value: Value) -> tuple[Finding, Expected]:
    usual = next(value.answers)
    finding = _judge_against(bench, value, usual)
    stable = None if finding.passed and finding.counts else next(value.answers, None)
    if stable is None:
        return finding, usual
    other = _judge_against(bench, value, stable)
    is_nearer = not finding.passed and other.totals.squared_error < finding.totals.squared_error
    return (other, stable) if other.passed or is_nearer else (finding, usual)


def _judge_against(bench: Bench, value: Value, expected: Expected) -> Finding:
    device, got, limit = bench.device, value.got, bench.task.limit(value.got.dtype)
    if value.may_round and got.is_floating_point():
        limit = max(limit, torch.finfo(got.dtype).eps)
    with bench.session.phase("reference"):
        finding = expected.using(
            value.number, lambda pieces: precision.check_plainly(device, got, pieces(), limit)
        )
    if finding.passed or _is_unwritten(got, finding):
        return finding
    with bench.session.phase("own_error"):
        own = expected.own[value.number]
    return judge_fully(bench, expected, value.number, got, own, limit)


def _tests_overflow(bench: Bench, value: Value, expected: Expected, finding: Finding) -> bool:
    """A scaled draw grows or shrinks with each layer, until it says nothing about kernels.

    In a deep program, so does any but the problem's own.
    """
    is_deep = bench.task.trace.is_deep and bench.current not in (STOCK, GIVEN)
    if not (is_deep or bench.current.kind in _SCALED_DRAWS) or _is_unwritten(value.got, finding):
        return False
    with bench.session.phase("conditioning"):
        return expected.is_out_of_range(value.number)


def _missed_by_chance(got: torch.Tensor, finding: Finding) -> bool:
    narrow = finding.totals.relative_error < _NARROW_MISS_FACTOR * finding.limit
    return finding.reason == "wrong_result" and narrow and got.numel() < _FEW_ELEMENTS


def _judge_pooled(bench: Bench, output: int) -> Finding:
    """Leaves the bench as it was. The draw that missed is part of the pool."""
    draw, samples = STOCK if bench.current == GIVEN else bench.current, []
    with bench.put_back():
        for number in range(_POOLED_DRAWS):
            if number > 0:
                bench.draw(draw)
                bench.poison()
                bench.call()
                bench.check_memory()
            with bench.session.phase("reference"):
                reference = bench.expected.using(output, lambda pieces: next(pieces()).values)
                tensors = (bench.outputs[output], reference, bench.expected.own[output])
                samples.append([tensor.flatten().clone() for tensor in tensors])
    got, reference, own = (torch.cat(column) for column in zip(*samples, strict=True))
    limit = bench.task.limit(got.dtype)
    return precision.check_fully(bench.device, got, lambda: [Piece(reference)], own, limit)


def _index(got: torch.Tensor, finding: Finding) -> int:
    return int(finding.totals.worst_index) % got.numel()  # A pool repeats the output.


def _is_unwritten(got: torch.Tensor, finding: Finding) -> bool:
    return not finding.passed and arena.holds_poison(got.flatten(), _index(got, finding))


def _rejection(bench: Bench, got: torch.Tensor, name: str, finding: Finding) -> Verdict:
    totals = finding.totals
    evidence = Evidence(
        bench.current.name,
        name,
        _index(got, finding),
        repr(totals.worst_expected),
        repr(totals.worst_got),
    )
    reason = "unwritten" if _is_unwritten(got, finding) else finding.reason
    cause = {
        "unwritten": "was not written, or comes from scratch that was not",
        "non_finite": f"has {totals.non_finite:.0f} misplaced NaN or infinite elements",
        "wrong_elements": f"has {totals.outliers:.0f} elements that are far off",
        "wrong_result": f"has relative error {totals.relative_error:.3g} > {finding.limit:.3g}",
    }[reason]
    detail = (
        f"on the draw {evidence.draw}, {evidence.output} {cause}: element {evidence.index} is "
        f"{totals.worst_got:.9g}, not {totals.worst_expected:.9g}"
    )
    return Verdict(reason, detail, evidence, [], [], totals.relative_error, finding.limit)
