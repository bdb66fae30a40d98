"""A generated program (runtime/program.proto) as a candidate."""

import functools
import itertools
import json
from pathlib import Path
from typing import Any

import torch

from sce_judge.candidate import Buffer, CallTime, Candidate, Placed
from sce_judge.precision import Tf32
from sce_judge.session import Session
from sce_judge.task import Task
from sce_judge.timing import Stopwatch
from sce_judge.verdict import first_line, reject
from sce_runtime.fallback import sce_run_fallback
from sce_runtime.program import SceBuffer, SceProgram

Step = dict[str, Any]


class Generated(Candidate):
    """Its launches run in the runner. Its fallback steps are PyTorch's code, and run here."""

    def __init__(self, session: Session, program: dict[str, Any], tf32: Tf32) -> None:
        self._session, self._program, self._tf32 = session, program, tf32
        self.steps: list[Step] = program["steps"]
        described = [SceBuffer(fields) for fields in program["buffers"]]
        self.buffers = [Buffer(b.name, b.role, b.dtype, b.size_bytes) for b in described]
        self._overwrites = {
            i: b.overwrites for i, b in enumerate(described) if b.overwrites is not None
        }
        self._stopwatch = Stopwatch(session.device)

    def call(self, placed: list[Placed], timeout_s: float, time_steps: bool) -> CallTime:
        for output, source in self._overwrites.items():  # For a caller, the two are one tensor.
            placed[output].values.copy_(placed[source].values)
        groups = [list(steps) for _, steps in itertools.groupby(self.steps, is_launch)]
        needs_clearing = any(buffer.role == "zeroed" for buffer in self.buffers)
        if needs_clearing and not (groups and is_launch(groups[0][0])):
            groups.insert(0, [])
        time = CallTime()
        for number, steps in enumerate(groups):
            if steps and not is_launch(steps[0]):
                for position, step in enumerate(steps):
                    self._run_fallback(step["fallback"], placed, number == position == 0, time)
                continue
            request = {
                "program": json.dumps(self._program | {"steps": steps}),
                "offsets": [each.offset for each in placed],
                "first": number == 0,
                "time_steps": time_steps,
            }
            self._session.device.synchronize()
            reply = self._session.runner.run(request, timeout_s)
            time.total_ms += reply["total_ms"]
            time.step_ms += reply["step_ms"]
            time.exposed |= reply["exposed"]
        return time

    def as_shipped(self, task: Task) -> SceProgram:
        """In this process, and so only for kernels that have passed."""
        buffers = [dict(fields) for fields in self._program["buffers"]]
        for fields, layout in zip(buffers, task.inputs + task.outputs, strict=False):
            fields["tensor"] = vars(layout)
        read = functools.cache(lambda path: Path(path).read_bytes())
        return SceProgram(
            self._program | {"buffers": buffers},
            lambda launch: read(launch["binary"]),
            self._session.launcher.read_bytes(),
        )

    def _run_fallback(self, step: Step, placed: list[Placed], flush: bool, time: CallTime) -> None:
        call = json.loads(step["call"])
        try:
            with self._tf32.applied(), torch.no_grad():
                _, step_ms, exposed = self._stopwatch.time(
                    lambda: sce_run_fallback(call, lambda number: placed[number].values), flush
                )
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise reject("fault", f"{step['op']} failed: {first_line(error)}") from error
        time.total_ms += step_ms
        time.fallback_ms += step_ms
        time.step_ms.append(step_ms)
        time.exposed |= exposed


def is_launch(step: Step) -> bool:
    return "launch" in step
