"""The whole judgement of one candidate file."""

import logging
import statistics
from contextlib import suppress
from typing import Any

import torch

from sce_judge import checks, draws, measure
from sce_judge.bench import Bench
from sce_judge.foreign import activity
from sce_judge.foreign.hosted import Hosted, Request, hosting
from sce_judge.gpu import Gpu
from sce_judge.host.loaders import CONSTRUCTOR_SEED
from sce_judge.session import Session
from sce_judge.task import Task
from sce_judge.verdict import Rejected, Verdict, reject
from sce_judge.verify import verify
from sce_torch.problem import moved_to
from sce_torch.problem_text import ProblemError

Json = dict[str, Any]

_ALLCLOSE_TOLERANCES = (1e-2, 1e-4)
_ALLCLOSE_ELEMENTS = 1 << 26
_REPEATED_CALLS = 8
_WRONG = ("wrong_result", "wrong_elements", "non_finite")
_IGNORES_WEIGHTS = (
    "; it is right with the weights that it was built with, so it seems to ignore the redrawn ones"
)
_UNPROTECTED = {
    "landlock": "this system offers no Landlock, so the candidate could reach your files",
    "seccomp": "this system offers no seccomp, so the candidate could reach the network",
}

_log = logging.getLogger(__name__)


def evaluate(session: Session, task: Task, request: Request) -> Json:
    """As Evaluation in judge/verdict.h. Raises ProblemError and MissingTool."""
    if task.trace.noise:
        cause = "forward() draws random numbers, so no file can match it; pass them as an argument"
        raise ProblemError(f"{task.problem.source.origin}: {cause}")
    with hosting(session, task, request) as (candidate, load):
        trial = _Trial(session, task, request, candidate)
        try:
            candidate.ask(load, request.build_timeout_s)
            if not request.compile_for_sm:
                trial.run()
        except Rejected as rejected:
            passed, trial.verdict = trial.verdict, rejected.verdict
            trial.verdict.draws = trial.verdict.draws or passed.draws
            trial.verdict.notes = trial.verdict.notes or passed.notes
            evidence = trial.verdict.evidence
            if trial.is_right_as_built and evidence and evidence.draw == draws.STOCK.name:
                trial.verdict.detail += _IGNORES_WEIGHTS
        _log.info("the candidate printed:\n%s", candidate.process.output.decode(errors="replace"))
        isolation = candidate.process.isolation
        trial.verdict.notes += [
            note for name, note in _UNPROTECTED.items() if name not in isolation
        ]
        return trial.facts | {"verdict": trial.verdict, "isolation": isolation}


class _Trial:
    def __init__(self, session: Session, task: Task, request: Request, candidate: Hosted) -> None:
        self._session, self._task = session, task
        self._request, self._candidate = request, candidate
        self.verdict = Verdict()
        self.facts: Json = {}
        self.is_right_as_built = False  # With the weights that its constructor made.

    def run(self) -> None:
        candidate = self._candidate
        self._fallbacks = [str(name) for name in candidate.reply.get("fallbacks", ())]
        self._bench = bench = Bench(self._session, self._task, [candidate], tightly=True)
        bench.admit(candidate)
        candidate.ask({"op": "attach", "arena": bench.device.arena_address()}, 60)
        self._first_call()
        self._watch()
        self._check_every_draw()
        self._repeat()
        self._time()
        self._watch()

    def _call(self, mode: str) -> None:
        self._candidate.mode = mode
        self._bench.poison()
        self._bench.call()
        self._bench.check_memory()

    def _first_call(self) -> None:
        """Records what KernelBench would say, even if the call is then rejected.

        There both models are built on the CPU from one seed, and each keeps its own weights.
        """
        bench, task, device = self._bench, self._task, self._bench.device.torch_device
        torch.manual_seed(CONSTRUCTOR_SEED)
        model = moved_to(device, task.problem.build_model("cpu"))
        tensors, seed = task.with_new_arguments(model, device).tensors, self._session.new_seed()
        bench.load(tensors, seed)
        try:
            self._call("plain")
        finally:
            if self._candidate.reply.get("delivered"):
                bench.load(tensors, seed)
                with suppress(torch.OutOfMemoryError):
                    self._compare_as_kernelbench(len(tensors) > task.template.user_count)

    def _compare_as_kernelbench(self, has_weights: bool) -> None:
        bench, results = self._bench, len(self._task.template.effects.views)
        expected = self._task.template.call(bench.inputs)
        if self._candidate.reply.get("has_other_weights"):
            self.facts["allclose"] = [False] * len(_ALLCLOSE_TOLERANCES)
            return
        self.facts["allclose"] = _allclose(bench.outputs[:results], expected[:results])
        self.is_right_as_built = has_weights and all(
            checks.compare_with_eager(bench, number, each, slack=2).passed
            for number, each in enumerate(expected)
        )

    def _watch(self) -> None:
        if not isinstance(self._bench.device, Gpu):
            note = "on the CPU there are no times, and library calls and streams are not checked"
            self.verdict.add(Verdict(notes=[note]))
            return
        self._bench.draw(draws.STOCK)
        self._call("watched")
        reply = self._candidate.reply
        if reply.get("activities") is None:
            raise reject("undecided", "PyTorch's profiler sees no kernels on this GPU")
        activities = [activity.Activity(**fields) for fields in reply["activities"]]
        self.facts["kernels"] = list(dict.fromkeys(each.name[:200] for each in activities))[:50]
        activity.check_span(activities, reply["span_us"])
        if not self._request.allow_library:
            self.facts["fallback_share"] = activity.check_origin(activities, self._fallbacks)
            self.facts["fallback_ops"] = self._fallbacks
        checks.check_quickly(self._bench, self._bench.expected.eager(), slack=1)

    def _check_every_draw(self) -> None:
        self._candidate.mode = "guarded"
        verdict = verify(self._bench, self._candidate, self._request.allow_swallowed_nan)
        on_nan = self._bench.current.kind == "nan"
        if verdict.reason in _WRONG and not on_nan and self._differs_next_time():
            verdict.reason = "unstable"
            verdict.detail += "; the same inputs gave another result the next time"
        if not verdict.accepted:
            raise Rejected(verdict)
        self.verdict.add(verdict)

    def _differs_next_time(self) -> bool:
        with suppress(Rejected):
            self._call("guarded")
            checks.check(self._bench)
            return True
        return False

    def _repeat(self) -> None:
        """The same inputs several times, as a race shows only now and then."""
        bench = self._bench
        bench.draw(draws.quick_draw(bench.domains))
        eager = bench.expected.eager()
        for _ in range(_REPEATED_CALLS):
            self._call("plain")
            try:
                checks.check_quickly(bench, eager, slack=1)
            except Rejected as rejected:
                rejected.verdict.reason = "unstable"
                rejected.verdict.detail += "; it passed such inputs before"
                raise

    def _time(self) -> None:
        candidate, request = self._candidate, self._request
        candidate.mode = "plain"
        on_gpu = isinstance(self._bench.device, Gpu)
        measurements = measure.measure_repeatedly(
            self._bench, candidate, request.repeats, request.baselines and on_gpu
        )
        for measurement in measurements:
            self.verdict.notes += [
                n for n in measurement["verdict"].notes if n not in self.verdict.notes
            ]
        if not on_gpu:
            return
        medians = [measurement["candidate"]["median_ms"] for measurement in measurements]
        self.facts["measurement"] = measurements[medians.index(statistics.median_low(medians))]
        self.facts["wins"] = sum(measurement["wins"] for measurement in measurements)
        if candidate.waited_for_device:
            self.verdict.notes.append("it waits for the GPU, so its time includes the host's delay")


def _allclose(outputs: list[torch.Tensor], expected: list[torch.Tensor]) -> list[bool]:
    """KernelBench's test, in pieces."""
    pairs = [
        pair
        for got, wanted in zip(outputs, expected, strict=True)
        for pair in zip(
            got.flatten().split(_ALLCLOSE_ELEMENTS),
            wanted.flatten().split(_ALLCLOSE_ELEMENTS),
            strict=True,
        )
    ]
    return [
        all(torch.allclose(wanted, got, atol=tolerance, rtol=tolerance) for got, wanted in pairs)
        for tolerance in _ALLCLOSE_TOLERANCES
    ]
