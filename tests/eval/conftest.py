"""Judges candidate files on the CPU, or with SCE_TEST_GPU=1 on the first GPU."""

import os

import pytest
from checkout import BUILD
from problems import PROBLEMS, source_of

from sce_judge.foreign.evaluation import evaluate
from sce_judge.foreign.hosted import Request
from sce_judge.session import Session
from sce_judge.task import Task


@pytest.fixture(scope="session")
def eval_session(tmp_path_factory):
    options = {
        "cache_dir": str(tmp_path_factory.mktemp("eval")),
        "runner": str(BUILD / "bin" / "sce-runner"),
        "gpu": 0 if os.environ.get("SCE_TEST_GPU") else None,
        "compile_helpers": 0,
    }
    session = Session(options)
    yield session
    session.close()


@pytest.fixture
def task_of(tmp_path):
    """Takes a name of PROBLEMS, or the text of a problem."""

    def make(problem, precision="torch"):
        path = tmp_path / "problem.py"
        path.write_text(source_of(*PROBLEMS[problem]) if problem in PROBLEMS else problem)
        source = {"file": str(path)}
        return Task(
            {"name": "test", "source_json": source, "precision": precision, "least_bytes": 0}
        )

    return make


@pytest.fixture
def judge(eval_session, task_of):
    def run(problem, file, precision="torch", **options):
        request = Request(str(file), **{"baselines": False} | options)
        return evaluate(eval_session, task_of(problem, precision), request)

    return run
