"""What the helpers leave for the judge to compile."""

import json

import pytest
import torch

from sce_judge import warmer
from sce_judge.task import Task

LAYERS = """
import torch

def Model():
    return torch.nn.Sequential(*[torch.nn.Linear(3, 3) for _ in range({})])

def get_inputs():
    return [torch.randn(2, 3)]
"""


@pytest.mark.parametrize(
    ("layers", "times", "is_run"), [(12, True, True), (12, False, False), (2, True, False)]
)
def test_a_deep_program_is_run_if_its_compiler_must_time(
    tmp_path, monkeypatch, layers, times, is_run
):
    file, run = tmp_path / "layers.py", []
    file.write_text(LAYERS.format(layers))
    fields = {"name": "layers", "least_bytes": 0, "precision": "tf32"}
    task = Task(fields | {"source_json": json.dumps({"file": str(file)})})
    monkeypatch.setattr(warmer, "compile_fx", lambda *_: times and warmer.benchmarker.benchmark())
    monkeypatch.setattr(warmer, "tune", lambda *given: run.append(given))
    warmer.fill_caches(task, torch.device("cpu"), None, largest_bytes=1 << 20)
    assert bool(run) == is_run
