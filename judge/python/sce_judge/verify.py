"""The full check of one candidate."""

from sce_judge import anchor, checks, draws, given, gradients, nan_check, regions
from sce_judge.bench import Bench
from sce_judge.candidate import Candidate
from sce_judge.draws import GIVEN, STOCK, Draw
from sce_judge.verdict import Rejected, Verdict


def verify(bench: Bench, candidate: Candidate, may_swallow_nan: bool = False) -> Verdict:
    verdict = Verdict(notes=list(bench.task.notes))
    own = [GIVEN] if given.are_there(bench.task.problem) else []
    try:
        bench.admit(candidate)
        by_region = regions.can_check(bench)
        proven = _check_regions(bench, own, verdict) if by_region else set()
        proven |= gradients.check(bench, verdict)
        verdict.add(anchor.check_own_inputs(bench, proven))
        others = draws.every_draw(bench.task, bench.domains)[1:]
        if by_region:  # Through many layers, the extreme ones would test only overflow.
            others = [draw for draw in others if draw.kind == "nan"][:1]
        for draw in others + own:
            bench.draw(draw)
            bench.session.empty_cache()
            bench.poison()
            bench.call()
            bench.check_memory()
            if draw.kind == "nan":
                verdict.add(nan_check.check(bench, may_swallow_nan))
            else:
                verdict.add(checks.check(bench))
    except Rejected as rejected:
        rejected.verdict.draws, rejected.verdict.notes = verdict.draws, verdict.notes
        return rejected.verdict
    return verdict


def _check_regions(bench: Bench, own: list[Draw], verdict: Verdict) -> set[int]:
    """Gives the outputs that are proven on the problem's own inputs."""
    proven: set[int] = set()
    for draw in dict.fromkeys([STOCK, draws.quick_draw(bench.domains), *own]):
        bench.draw(draw)
        passed, outputs = regions.check(bench)
        verdict.add(passed)
        proven |= outputs if draw in (STOCK, GIVEN) else set()
        bench.session.empty_cache()
    return proven
