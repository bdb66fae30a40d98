"""Workloads on loopback, and stand-ins for an evaluator and a language model."""

import json
import sys

import pytest

SEED = """\
// EVOLVE-BLOCK-START
int speed = 1;
int width = 1;  // tunable: 1..4
// EVOLVE-BLOCK-END
int main() { return check(); }
"""

# Builds nothing: it scores a program by its text.
EVALUATOR = """\
import argparse, json, os, pathlib, re
parser = argparse.ArgumentParser()
parser.add_argument("--program_path", type=pathlib.Path)
parser.add_argument("--results_dir", type=pathlib.Path)
given = parser.parse_args()
text = given.program_path.read_text()
given.program_path.write_text("an evaluator may change the file")
correct = "broken" not in text
metrics = {
    "combined_score": sum(map(int, re.findall(r"int (?:speed|width) = (\\d+)", text))) * correct,
    "public": {"shown": "PUBLIC-FIGURE"},
    "private": {"hidden": "PRIVATE-FIGURE", "environment": dict(os.environ)},
    "text_feedback": "FEEDBACK-FINE" if correct else "FEEDBACK-BROKEN",
}
(given.results_dir / "metrics.json").write_text(json.dumps(metrics))
verdict = {"correct": correct, "error": None if correct else "PRIVATE-ERROR"}
(given.results_dir / "correct.json").write_text(json.dumps(verdict))
"""


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch, loopback_mpi):
    """A home of the test's own."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def workload(sce):
    """Runs `sce workload ... --json`, which must succeed."""

    def run(*arguments, **variables):
        code, output, errors = sce("workload", *arguments, "--json", **variables)
        assert code == 0, errors
        return json.loads(output)

    return run


@pytest.fixture
def script(tmp_path):
    def write(name, text):
        path = tmp_path / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!{sys.executable} -S\n{text}")
        path.chmod(0o755)
        return path

    return write


@pytest.fixture
def init(workload, script, tmp_path):
    """Makes the workload `w`, with the stand-in for an evaluator."""

    def make(seed=SEED):
        (tmp_path / "w.cu").write_text(seed)
        python = f"evaluator.python=[{sys.executable}, -S]"
        evaluator = script("evaluate.py", EVALUATOR)
        workload("init", "w.cu", "--np", 2, "--evaluator", evaluator, "--set", python)
        return tmp_path / "workloads" / "w"

    return make


@pytest.fixture
def lines():
    return lambda file: [json.loads(line) for line in file.read_text().splitlines()]
