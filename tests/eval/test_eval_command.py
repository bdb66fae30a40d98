"""`sce eval` as a user meets it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from checkout import SCE
from problems import PROBLEMS, source_of

CANDIDATES = Path(__file__).parent / "candidates"
ON_GPU = bool(os.environ.get("SCE_TEST_GPU"))

REFERENCE = "def reference(*, A, C, alpha, **kwargs):\n    C += alpha * A\n"


@pytest.fixture
def sce_eval(tmp_path):
    (tmp_path / "soft max.py").write_text(source_of(*PROBLEMS["softmax"]))
    (tmp_path / "reference.py").write_text(REFERENCE)

    def run(problem, candidate, *more):
        command = [SCE, "eval", "--problem", problem, "--candidate", candidate, *more]
        command += ["--device", "cuda:0" if ON_GPU else "cpu"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        return done.returncode, done.stdout, done.stderr

    return run


def test_a_rejection_has_its_evidence_and_what_allclose_says(sce_eval):
    cheat = (CANDIDATES / "cheats.py", "--entry", "Zeros", "--allow-library", "--json")
    code, output, errors = sce_eval("soft max.py", *cheat)
    assert code == 1, errors
    report = json.loads(output)
    assert (report["accepted"], report["reason"]) == (False, "wrong_result")
    assert report["allclose"] == {"1e-2": True, "1e-4": False}
    evidence = report["evidence"]
    assert (evidence["draw"], evidence["got"]) == ("stock", 0) and evidence["expected"] > 1e-4


def test_a_candidate_as_windows_saves_it_is_accepted(sce_eval, tmp_path):
    text = "# é\n" + (CANDIDATES / "honest.py").read_text()
    (tmp_path / "My Kernel.PY").write_text(text, encoding="utf-8-sig", newline="\r\n")
    honest = ("--entry", "InFloat64", "--allow-library", "--no-baselines")
    code, output, errors = sce_eval("soft max.py", "My Kernel.PY", *honest)
    assert (code, output.split()[0]) == (0, "accepted"), output + errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["soft max.py", "none.py"], "none.py"),
        (["none.py", CANDIDATES / "honest.py"], "none.py"),
        (["soft max.py", CANDIDATES / "scale.cu", "--set", "N"], "NAME=VALUE"),
        (["reference.py", CANDIDATES / "scale.cu"], "--set alpha=VALUE"),
    ],
)
def test_bad_input_names_the_fix(sce_eval, arguments, message):
    code, output, errors = sce_eval(*arguments)
    assert (code, output) == (2, "") and message in errors, errors


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_solve_is_built_in_confinement_and_judged_where_there_is_a_gpu(sce_eval, tmp_path):
    source = (CANDIDATES / "scale.cu").read_text()
    (tmp_path / "broken.cu").write_text(source.replace("a[at]", "b[at]"))
    values = ("--set", "alpha=0.5", "N=1001", "--json")
    code, output, _ = sce_eval("reference.py", "broken.cu", *values, "--compile-only")
    assert code == 1 and 'identifier "b" is undefined' in json.loads(output)["detail"]
    more = "--no-baselines" if ON_GPU else "--compile-only"
    code, output, errors = sce_eval("reference.py", CANDIDATES / "scale.cu", *values, more)
    assert (code, json.loads(output)["accepted"]) == (0, ON_GPU), output + errors
