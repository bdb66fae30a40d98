"""The full check of one candidate."""

from sce_judge import anchor, checks, draws, nan_check
from sce_judge.bench import Bench
from sce_judge.candidate import Candidate
from sce_judge.verdict import Rejected, Verdict


def verify(bench: Bench, candidate: Candidate, may_swallow_nan: bool = False) -> Verdict:
    verdict = Verdict(notes=list(bench.task.notes))
    try:
        bench.admit(candidate)
        verdict.add(anchor.check_own_inputs(bench))
        for draw in draws.every_draw(bench.task, bench.domains)[1:]:
            bench.draw(draw)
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
