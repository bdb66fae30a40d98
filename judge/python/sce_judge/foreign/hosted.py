"""A candidate that lives in a confined process."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from sce_judge.candidate import Buffer, CallTime, Candidate, Placed
from sce_judge.foreign import binding, scratch
from sce_judge.foreign.confined import Confined, Confinement
from sce_judge.gpu import Gpu
from sce_judge.session import Session
from sce_judge.task import Task
from sce_judge.verdict import reject
from sce_torch.problem_source import read_source

_START_TIMEOUT_S = 120.0
_HOST_OVERHEAD_S = 20.0  # Of a call: the profiler, the guarded allocations and the copies.
# What the host may hold against a candidate. It cannot accept one.
_HOST_REASONS = [
    "compile_failed",
    "bad_interface",
    "fault",
    "out_of_bounds",
    "escaped_timing",
    "tampered",
    "too_large",
    "undecided",
]


class MissingTool(Exception):
    """The machine lacks something that the candidate needs."""


@dataclass(frozen=True)
class Request:
    """As CandidateFile in judge/judge.h."""

    file: str
    entry: str = ""
    values: dict[str, str] = field(default_factory=dict)
    includes: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    allow_library: bool = False
    allow_swallowed_nan: bool = False
    baselines: bool = True
    repeats: int = 1
    compile_for_sm: int = 0
    build_timeout_s: float = 900.0
    call_timeout_s: float = 0.0
    memory_bytes: int = 16 << 30


class Hosted(Candidate):
    def __init__(self, task: Task, request: Request, process: Confined) -> None:
        self.buffers = [Buffer("", "input", t.dtype, t.size_bytes) for t in task.inputs]
        self.buffers += [Buffer("", "output", t.dtype, t.size_bytes) for t in task.outputs]
        self.process = process
        # "plain"; "guarded", with poison and guard bands on what it allocates; or "watched", by
        # the profiler.
        self.mode = "plain"
        self.reply: dict[str, Any] = {}  # To the last request.
        self.waited_for_device = False
        self._request = request
        self._calls = 0

    def ask(self, request: dict[str, Any], timeout_s: float) -> None:
        self.reply = {}
        self.reply = self.process.ask(request, timeout_s)
        if reason := self.reply.get("reason"):
            known = reason in _HOST_REASONS
            raise reject(reason if known else "tampered", str(self.reply.get("detail"))[:4000])

    def call(self, placed: list[Placed], timeout_s: float, time_steps: bool) -> CallTime:
        if placed and placed[0].values.is_cuda:
            torch.cuda.synchronize()
        timeout_s = self._request.call_timeout_s or timeout_s + _HOST_OVERHEAD_S
        if self._calls == 0:  # Triton compiles and tunes in the first.
            timeout_s = max(timeout_s, self._request.build_timeout_s)
        self._calls += 1
        self.ask(
            {"op": "call", "mode": self.mode, "offsets": [p.offset for p in placed]}, timeout_s
        )
        time_ms = self.reply.get("time_ms")
        if not isinstance(time_ms, float) or not 0 <= time_ms < math.inf:
            raise reject("tampered", "it answered in the judge's place")
        self.waited_for_device = self.reply.get("exposed") is True
        return CallTime(time_ms, exposed=self.waited_for_device)


@dataclass(frozen=True)
class Build:
    """How a candidate is built and loaded."""

    load: dict[str, Any]  # The request for sce_judge.host.loaders.
    key: str  # Of its folder.
    environment: dict[str, str]


def plan_build(task: Task, request: Request, sm: int) -> Build:
    """`sm` is zero for the CPU. Raises ProblemError and MissingTool."""
    text = read_source({"file": request.file}).text
    bound = binding.bind(task, request.file, text, request.entry, request.values)
    nvcc, is_cuda = _find_nvcc(), bound["kind"] in ("solve", "extension", "solution_extension")
    if is_cuda and not sm:
        raise MissingTool(f"{request.file} needs a GPU; without one, --compile-only builds it")
    if is_cuda and nvcc is None:
        raise MissingTool(f"{request.file} needs nvcc; install the CUDA Toolkit, or set CUDA_HOME")

    includes = [Path(folder).resolve() for folder in request.includes]
    if bound["kind"] == "solution":  # GPU MODE's import their task's files.
        includes += task.problem.source.import_folders
    tool = nvcc and (str(nvcc), nvcc.stat().st_mtime_ns)
    identity = {"flags": request.flags, "sm": sm, "nvcc": tool, "entry": request.entry}
    environment = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""} if not sm else {}
    if sm:
        environment["TORCH_CUDA_ARCH_LIST"] = f"{sm // 10}.{sm % 10}{'a' * (sm in (90, 100, 103))}"
    if nvcc:
        environment["CUDA_HOME"] = str(nvcc.parents[1])
    source = {"text": text, "includes": includes, "flags": request.flags, "sm": sm}
    load = {"op": "load", **bound, **source, "problem": _describe(task)}
    return Build(load, scratch.build_key(text, identity, includes), environment)


@contextmanager
def hosting(
    session: Session, task: Task, request: Request
) -> Iterator[tuple[Hosted, dict[str, Any]]]:
    """Yields a candidate that has not been loaded, and the request that loads it."""
    device = session.device
    gpu = device if isinstance(device, Gpu) else None
    build = plan_build(task, request, gpu.sm if gpu else request.compile_for_sm)
    with scratch.scratch_folder(session.cache_dir / "candidates", build.key) as folder:
        readable = build.load["includes"] + ([gpu.cubin] if gpu else [])
        process = Confined(
            Confinement(
                session.sandbox,
                folder,
                readable,
                request.memory_bytes,
                build.environment,
                device.inherited_fds,
            )
        )
        try:
            hosted = Hosted(task, request, process)
            start = {"op": "start", "gpu": gpu and gpu.ordinal, "cubin": gpu and gpu.cubin}
            try:
                hosted.ask(start, _START_TIMEOUT_S)
            except Exception as error:
                raise MissingTool(f"no process for the candidate can start: {error}") from error
            yield hosted, build.load
        finally:
            process.close()


def _find_nvcc() -> Path | None:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    places = [*(f"{home}/bin/nvcc" for home in homes if home), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next((Path(path).resolve() for path in map(shutil.which, places) if path), None)


def _describe(task: Task) -> dict[str, Any]:
    """What the host needs of the problem. It never sees the problem's code."""
    template = task.template

    def layouts(tensors: list[Any]) -> list[tuple[Any, ...]]:
        return [(t.dtype, t.shape, t.strides, t.offset, t.size_bytes) for t in tensors]

    return {
        "inputs": layouts(task.inputs),
        "outputs": layouts(task.outputs),
        "slots": [(slot.name, slot.kind) for slot in task.slots],
        "arguments": torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda _: ..., template.arguments
        ),
        "mutated": template.effects.mutated,
        "written": template.effects.written,
        "views": template.effects.views,
        "updates": template.effects.updates,
        "without_dropout": template.without_dropout,
        "no_dropout": template.effects.functional_dropout,
        "tf32": (task.tf32.matmul, task.tf32.convolution),
        "contracts": (task.has_matmul, task.has_convolution),
    }
