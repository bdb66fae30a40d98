"""Answers the requests of judge/judge.h."""

import gc
import json
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from sce_judge import ceilings
from sce_judge.bench import Bench
from sce_judge.fault_injection import inject_faults
from sce_judge.flags import find_flags
from sce_judge.foreign.evaluation import evaluate
from sce_judge.foreign.hosted import MissingTool, Request
from sce_judge.generated import Generated
from sce_judge.gpu import Gpu
from sce_judge.measure import measure
from sce_judge.runner import RunnerError
from sce_judge.screen import screen
from sce_judge.session import Session
from sce_judge.task import Task
from sce_judge.verdict import Rejected, Verdict, first_line
from sce_judge.verify import verify
from sce_torch.problem_text import ProblemError

Json = dict[str, Any]

_JUDGING: dict[str, Callable[[Bench, list[Any], Json], Json]] = {
    "screen": lambda bench, batch, request: {
        "screenings": screen(bench, batch, request["best_ms"])
    },
    "verify": lambda bench, batch, _: {"verdict": verify(bench, batch[0])},
    "measure": lambda bench, batch, _: measure(bench, batch[0]),
    "inject_faults": lambda bench, batch, _: {"faults": inject_faults(bench, batch[0])},
    "flags": lambda bench, _, __: {"flags": find_flags(bench)},
}

_log = logging.getLogger(__name__)


class Service:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tasks: dict[str, Task] = {}
        self._phases_s: defaultdict[str, dict[str, float]] = defaultdict(dict)

    def answer(self, request: Json) -> Json:
        """A request that fails as a whole is answered with a verdict alone. Raises RunnerError."""
        session, op = self._session, request["op"]
        for coming in request.get("prefetch", ()):
            session.warmers.prefetch(coming)
        if op == "device":
            assert isinstance(session.device, Gpu)
            with session.warmers.turn(), session.warmers.paused():
                described = ceilings.describe(session.device)
            session.release_memory()
            return described
        key = json.dumps(request["task"], sort_keys=True)
        if op == "finish":
            self._tasks.pop(key, None)
            return {"phases": self._phases_s.pop(key, {})}
        if op == "preparing":
            return {"preparing": self._awaits_warmer(key, request["task"])}
        session.take_phases()
        session.has_several_problems |= any(other != key for other in self._tasks)
        with session.warmers.turn():
            reply = self._judge(key, request, tightly=False)
            if reply is None:
                gc.collect()
                reply = self._judge(key, request, tightly=True)
        if reply is None:
            detail = "the device's memory does not hold the problem beside its reference"
            reply = {"verdict": Verdict("too_large", detail)}
        phases_s = session.take_phases()
        totals_s = self._phases_s[key]
        for name, time_s in phases_s.items():
            totals_s[f"{op}.{name}"] = totals_s.get(f"{op}.{name}", 0.0) + time_s
        _log_request(request, reply, phases_s, session.release_memory())
        return reply

    def _awaits_warmer(self, key: str, fields: Json) -> bool:
        """What compiles quickly is not worth waiting for, unless a warmer has begun it."""
        is_slow = fields.get("tunes") or (key in self._tasks and self._tasks[key].trace.is_deep)
        return self._session.warmers.is_coming(fields, also_queued=bool(is_slow))

    def _judge(self, key: str, request: Json, tightly: bool) -> Json | None:
        """None if memory ran out."""
        session = self._session
        try:
            if key not in self._tasks:
                with session.phase("trace"):
                    self._tasks[key] = Task(request["task"])
            task = self._tasks[key]
            if request["op"] == "evaluate":
                return self._evaluate(task, Request(**request["candidate"]))
            batch: list[Any] = [Generated(session, e, task) for e in request["executables"]]
            return _JUDGING[request["op"]](Bench(session, task, batch, tightly), batch, request)
        except Rejected as rejected:
            return {"verdict": rejected.verdict}
        except (torch.OutOfMemoryError, MemoryError) as error:
            _log.warning("%s: %s", request["task"]["name"], first_line(error))
            return None
        except RunnerError:
            raise
        except Exception as error:
            _log.exception("%s: %s failed", request["task"]["name"], request["op"])
            return {"verdict": Verdict("undecided", f"the judge failed: {first_line(error)}")}

    def _evaluate(self, task: Task, request: Request) -> Json:
        try:
            return evaluate(self._session, task, request)
        except ProblemError as error:
            return {"bad_input": str(error)}
        except MissingTool as error:
            return {"missing": str(error)}


def _log_request(request: Json, reply: Json, phases_s: dict[str, float], peak_bytes: int) -> None:
    name, op, executables = request["task"]["name"], request["op"], request["executables"]
    parts = " ".join(f"{phase}={time_s:.3f}" for phase, time_s in phases_s.items())
    cost = f"{sum(phases_s.values()):.3f} s" + f" and {peak_bytes / 1e9:.2f} GB" * (peak_bytes > 0)
    _log.info("%s: %s of %d in %s: %s", name, op, len(executables), cost, parts)
    verdicts = [screening.verdict for screening in reply.get("screenings", ())]
    for verdict, executable in zip(verdicts or [reply.get("verdict")], executables, strict=False):
        if verdict is not None and not verdict.accepted:
            steps = json.dumps(executable["steps"])[:2000]
            _log.info("%s: %s: %s; steps: %s", name, verdict.reason, verdict.detail, steps)
    for baseline in reply.get("baselines", ()):
        _log.info("%s: %s", name, json.dumps(baseline))
    for fault in reply.get("faults", ()):
        _log.info("%s: %s", name, fault)
