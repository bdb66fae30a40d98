"""Judges a draw that has a few NaNs among its inputs."""

import torch

from sce_judge import checks
from sce_judge.bench import Bench
from sce_judge.expected import Expected
from sce_judge.verdict import Rejected, Verdict

_STAND_IN_RMS = 100


def check(bench: Bench, may_swallow: bool) -> Verdict:
    """Raises Rejected, as `swallows_nan` if all that is wrong is numbers where NaN belongs."""
    verdict = Verdict(draws=[bench.current.name])
    for number, got in enumerate(bench.outputs):
        if not (rejection := _rejection(bench, number)):
            continue
        if got.is_floating_point():
            swallowed = bench.expected.own[number].isnan() & ~got.isnan()
            got.copy_(torch.where(swallowed, got.new_full((), torch.nan), got))
            if further := _rejection(bench, number):
                raise further
            # Zero times NaN is NaN, but a kernel need not read what a mask hides.
            if not (swallowed & _depends_on_nan(bench, number)).any():
                continue
        if not may_swallow:
            rejection.verdict.reason = "swallows_nan"
            raise rejection
        return Verdict(notes=["it gives numbers where PyTorch gives NaN, which was allowed"])
    return verdict


def _rejection(bench: Bench, output: int) -> Rejected | None:
    try:
        checks.check_output(bench, output, Verdict())
    except Rejected as rejected:
        if rejected.verdict.reason == "unwritten":
            raise
        return rejected
    return None


def _depends_on_nan(bench: Bench, output: int) -> torch.Tensor:
    """The elements that change when the NaNs are replaced by numbers of either sign."""
    (slot,) = bench.current.inputs
    results = []
    for sign in (1, -1):
        inputs, stand_in = list(bench.inputs), sign * _STAND_IN_RMS * bench.domains[slot].rms
        given = inputs[slot]
        stand_in = max(torch.finfo(given.dtype).min, min(stand_in, torch.finfo(given.dtype).max))
        inputs[slot] = torch.where(given.isnan(), given.new_full((), stand_in), given)
        results.append(Expected(bench.task, inputs).eager()[output])
    return results[0] != results[1]
