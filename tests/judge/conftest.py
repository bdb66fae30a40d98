"""A judge on the CPU, with Python functions for candidates."""

import pytest
import torch

from sce_judge.bench import Bench
from sce_judge.candidate import Buffer, CallTime, Candidate
from sce_judge.session import Session
from sce_judge.task import Task
from sce_judge.verify import verify

PROBLEM = """
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch import rand, randn, randint

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self, x, y=None, z=None):
        return {forward}

def get_inputs():
    return [{inputs}]
"""


class Function(Candidate):
    """Calls `kernel(outputs, *inputs)`. What it returns is written to the outputs."""

    def __init__(self, task, kernel, scratch_bytes=0):
        self.task, self.kernel = task, kernel
        self.buffers = [Buffer("", "input", t.dtype, t.size_bytes) for t in task.inputs]
        self.buffers += [Buffer("", "output", t.dtype, t.size_bytes) for t in task.outputs]
        self.buffers.append(Buffer("work", "scratch", torch.float32, scratch_bytes))

    def call(self, placed, timeout_s, time_steps):
        layouts = self.task.inputs + self.task.outputs
        tensors = [layout.view(p.values) for layout, p in zip(layouts, placed, strict=False)]
        inputs, outputs = tensors[: len(self.task.inputs)], tensors[len(self.task.inputs) :]
        self.placed = placed
        results = self.kernel(outputs, *inputs)
        results = [results] if isinstance(results, torch.Tensor) else results or []
        for output, result in zip(outputs, results, strict=False):
            output.copy_(result)
        return CallTime()


class Court:
    def __init__(self, session, folder):
        self.session, self.folder = session, folder

    def task(self, forward, inputs="rand(24, 130)", layer="None", precision="strict", **spec):
        path = self.folder / "problem.py"
        path.write_text(PROBLEM.format(forward=forward, inputs=inputs, layer=layer))
        return self.task_of({"file": str(path), **spec}, precision)

    def task_of(self, spec, precision="tf32"):
        return Task({"name": "test", "source_json": spec, "precision": precision, "least_bytes": 0})

    def candidate(self, task, kernel, scratch_bytes=0):
        return Function(task, kernel, scratch_bytes)

    def bench(self, task, *candidates):
        return Bench(self.session, task, list(candidates))

    def verify(self, task, kernel, **options):
        candidate = self.candidate(task, kernel)
        return verify(self.bench(task, candidate), candidate, **options)


@pytest.fixture(scope="session")
def session(tmp_path_factory):
    torch.set_num_threads(1)
    session = Session({"cache_dir": str(tmp_path_factory.mktemp("judge")), "runner": "none"})
    yield session
    session.close()


@pytest.fixture
def court(session, tmp_path, monkeypatch):
    seeds = iter(range(1000, 1 << 30))
    monkeypatch.setattr(session, "new_seed", lambda: next(seeds))
    return Court(session, tmp_path)
