"""A generated program (runtime/program.proto) as a candidate."""

import copy
import functools
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sce_judge.candidate import Buffer, CallTime, Candidate, Placed
from sce_judge.session import Session
from sce_judge.task import Task
from sce_judge.timing import Stopwatch
from sce_judge.verdict import first_line, reject
from sce_runtime.buffers import SceBuffer
from sce_runtime.fallback import SceFallback, SceView, sce_view_in
from sce_runtime.program import SceProgram

Step = dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    """As in runtime/program.proto."""

    call: str
    steps: int
    buffer: int
    dtype: torch.dtype
    shape: list[int]
    strides: list[int]

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


class Generated(Candidate):
    """Its launches run in the runner. Its fallback steps are PyTorch's code, and run here."""

    def __init__(self, session: Session, program: dict[str, Any], task: Task) -> None:
        self._session, self._tf32 = session, task.tf32
        self._program: dict[str, Any] = program | {"checkpoints": []}
        once = program.get("preparing_steps", 0)
        self._preparation: list[Step] = program["steps"][:once]
        self._set_steps(program["steps"][once:])
        draws = [
            s["fallback"]
            for s in self.steps
            if s.get("fallback", {}).get("op", "").startswith("aten.rand")
        ]
        self._noise = {
            id(step): values for step, values in zip(draws, task.trace.noise, strict=False)
        }
        described = [SceBuffer(fields) for fields in program["buffers"]]
        self.buffers = [Buffer(b.name, b.role, b.dtype, b.size_bytes) for b in described]
        self._overwrites = {
            i: b.overwrites for i, b in enumerate(described) if b.overwrites is not None
        }
        self._permuted = {i: b for i, b in enumerate(described) if b.strides}
        self._stopwatch = Stopwatch(session.device)
        self.checkpoints = [
            Checkpoint(
                each["call"],
                each["steps"],
                each["buffer"],
                self.buffers[each["buffer"]].dtype,
                *([*map(int, each["tensor"][field])] for field in ("shape", "strides")),
            )
            for each in program.get("checkpoints", ())
        ]

    def with_steps(self, steps: list[Step]) -> "Generated":
        other = copy.copy(self)
        other._set_steps(steps)
        return other

    def _set_steps(self, steps: list[Step]) -> None:
        self.steps = steps
        launches = [*filter(is_launch, self._preparation + steps)]
        self._launch_numbers = {id(step): number for number, step in enumerate(launches)}
        self._for_runner = json.dumps(self._program | {"steps": launches, "preparing_steps": 0})

    def call(self, placed: list[Placed], timeout_s: float, time_steps: bool) -> CallTime:
        self._begin(placed, timeout_s)
        time = self._take(self.steps, placed, timeout_s, time_steps, begins=True)
        self._end(placed)
        return time

    def call_to_each(
        self, checkpoints: list[Checkpoint], placed: list[Placed], timeout_s: float
    ) -> Iterator[torch.Tensor]:
        """Gives a view of each one's buffer, which the next steps may overwrite."""

        def take(steps: list[Step]) -> None:
            if steps:
                with self._session.phase("candidate"):
                    self._take(steps, placed, timeout_s, time_steps=False, begins=done == 0)

        self._begin(placed, timeout_s)
        done = 0
        for each in checkpoints:
            take(self.steps[done : each.steps])
            done = max(done, each.steps)
            yield placed[each.buffer].values.as_strided(each.shape, each.strides)
        take(self.steps[done:])
        self._end(placed)

    def _begin(self, placed: list[Placed], timeout_s: float) -> None:
        for each in placed:
            if each.buffer.role == "prepared":
                each.values.zero_()
        for output, source in self._overwrites.items():  # A caller pays for none of these copies.
            placed[output].values.copy_(placed[source].values[: len(placed[output].values)])
        # Each draw has other weights, so they are prepared anew, before the clock starts.
        self._take(self._preparation, placed, timeout_s, time_steps=False, begins=False)

    def _end(self, placed: list[Placed]) -> None:
        for number, buffer in self._permuted.items():  # The checks take results row-major.
            values = placed[number].values[: buffer.elements]
            values.copy_(values.clone().as_strided(buffer.shape, buffer.strides).flatten())

    def _take(
        self,
        all_steps: list[Step],
        placed: list[Placed],
        timeout_s: float,
        time_steps: bool,
        begins: bool,
    ) -> CallTime:
        """With `begins`, L2 is flushed first, and the zeroed buffers are cleared."""
        groups = [list(steps) for _, steps in itertools.groupby(all_steps, is_launch)]
        needs_clearing = begins and any(buffer.role == "zeroed" for buffer in self.buffers)
        if needs_clearing and not (groups and is_launch(groups[0][0])):
            groups.insert(0, [])
        time = CallTime()
        for number, steps in enumerate(groups):
            if steps and not is_launch(steps[0]):
                for position, step in enumerate(steps):
                    flush = begins and number == position == 0
                    self._run_fallback(step["fallback"], placed, flush, time)
                continue
            request = {
                "launches": [self._launch_numbers[id(step)] for step in steps],
                "offsets": [each.offset for each in placed],
                "first": begins and number == 0,
                "time_steps": time_steps,
            }
            self._session.device.synchronize()
            reply = self._session.runner.run(self._for_runner, request, timeout_s)
            time.total_ms += reply["total_ms"]
            time.step_ms += reply["step_ms"]
            time.exposed |= reply["exposed"]
        return time

    def as_shipped(self, task: Task) -> SceProgram:
        """In this process, and so only for kernels that have passed."""
        buffers = [dict(fields) for fields in self._program["buffers"]]
        for fields, layout in zip(buffers, task.inputs + task.outputs, strict=False):
            fields.setdefault("tensor", vars(layout))
        read = functools.cache(lambda path: Path(path).read_bytes())
        return SceProgram(
            self._program | {"buffers": buffers},
            lambda launch: (read(launch["binary"]), launch["entry"]),
            self._session.launcher.read_bytes(),
        )

    def _run_fallback(self, step: Step, placed: list[Placed], flush: bool, time: CallTime) -> None:
        fallback = SceFallback(json.loads(step["call"]))

        def tensor_of(view: SceView) -> torch.Tensor:
            return sce_view_in(placed[view["buffer"]].values, view)

        def deliver(results: list[tuple[SceView, torch.Tensor]]) -> None:
            for view, result in results:
                tensor_of(view).copy_(self._noise.get(id(step), result))

        # The runtime leaves some results where they are. The runner sees only the arena, so here
        # those are copied too, but after the clock has stopped. So are the judge's own
        # random numbers, over those that were drawn.
        def run() -> list[tuple[SceView, torch.Tensor]]:
            results = fallback.compute(tensor_of, self._session.device.torch_device)
            for view, result in results:
                if not fallback.may_stay(view, result):
                    tensor_of(view).copy_(result)
            return [pair for pair in results if fallback.may_stay(*pair) or id(step) in self._noise]

        try:
            with self._tf32.applied(), torch.no_grad():
                _, step_ms, exposed = self._stopwatch.time(run, flush, then=deliver)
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
