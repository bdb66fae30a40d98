"""`sce optimize` as a user meets it, with no GPU."""

import json
import shutil

import pytest
from checkout import ROOT

EXAMPLES = ROOT / "docs" / "examples"


@pytest.fixture
def optimize(sce):
    def run(*arguments):
        search = ["--iterations", "1", "--generations", "1", "--seeds", "1"]
        code, output, errors = sce("optimize", *arguments, *search, "--out", "out", "--json")
        assert code == 0, errors
        return json.loads(output)

    return run


def test_with_no_kernel_it_writes_one_that_is_right_at_any_size(optimize, sce, tmp_path):
    report = optimize("--ref", EXAMPLES / "softmax_ref.py", "--set", "rows=3000")
    plain, tuned = report["versions"]
    assert (report["best"], report["measured"], tuned["status"]) == ("v1", False, "emulated")
    assert [each["reason"] for each in plain["other_sizes"]] == ["accepted"] * 2
    assert tuned["other_sizes"] == plain["other_sizes"]

    out = tmp_path / "out"
    source = (out / tuned["kernel"]).read_text()
    assert source.startswith("// v1: Built anew") and "rows == (int)3000 &&" in source
    for name in (
        "ref.py",
        "env_check.md",
        "benchmark.md",
        "v0/ncu_details.md",
        "v1/correctness.md",
    ):
        assert (out / name).stat().st_size
    assert "estimated" in (out / "final_report.md").read_text()
    assert sce("export", "out")[0] == 0

    code, _, errors = sce("optimize", "--ref", EXAMPLES / "softmax_ref.py", "--out", "out")
    assert code == 2 and "another --out" in errors
    assert (out / tuned["kernel"]).read_text() == source


def test_a_wrong_triton_kernel_is_reported_and_repaired_first(optimize, tmp_path):
    right = (EXAMPLES / "layer_norm.py").read_text()
    wrong = ("\ufeff" + right.replace(") / N\n", ") / (N + 1)\n")).replace("\n", "\r\n")
    (tmp_path / "my kernel.PY").write_bytes(wrong.encode())
    model = tmp_path / "model"
    model.write_text(f"#!/bin/sh\ngrep -q wrong_result && cat '{EXAMPLES}/layer_norm.py'\n")
    model.chmod(0o755)
    given = ["my kernel.PY", "--ref", EXAMPLES / "layer_norm_ref.py", "--set", "M=3", "N=100"]
    report = optimize(*given, "--llm", f"command/{model}")
    assert [each["status"] for each in report["versions"]] == ["rejected", "emulated"]
    assert (report["best"], report["stopped_by"]) == ("v1", "no_gpu")
    assert (tmp_path / "my kernel.PY").read_bytes() == wrong.encode()


def test_with_no_reference_it_only_diagnoses(optimize, tmp_path):
    report = optimize(EXAMPLES / "matmul.cu")
    assert (report["stopped_by"], report["best"]) == ("no_reference", None)
    assert "--ref" in report["advice"]
    summary = (tmp_path / "out" / "v0" / "ncu_summary.md").read_text()
    assert "sums products" in summary
    assert ("registers" in summary) == bool(shutil.which("nvcc"))


def test_a_drafted_reference_is_shown_and_not_run(sce, tmp_path):
    model = tmp_path / "model"
    model.write_text("#!/bin/sh\necho \"open('ran', 'w')\ndef reference(): pass\"\n")
    model.chmod(0o755)
    code, output, errors = sce("optimize", "--describe", "add", "--llm", f"command/{model}")
    assert code == 0 and "def reference" in errors and "drafted_ref.py" in output
    assert not (tmp_path / "ran").exists()


def test_a_failed_environment_check_stops_it(sce, tmp_path):
    code, _, errors = sce("optimize", EXAMPLES / "matmul.cu", "--profiler", "ncu", "--out", "out")
    assert code == 3 and "--profiler none" in errors
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["env_check.md"]
    assert "| gpu | yes | missing |" in (tmp_path / "out" / "env_check.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give a KERNEL"),
        ("absent.cu", "absent.cu"),
        ("empty.cu", "is empty"),
        ("--ref empty.cu --iterations 0", "--iterations"),
        ("--ref empty.cu --profiler nsys", "--profiler"),
        ("--ref empty.cu --set N", "NAME=VALUE"),
    ],
)
def test_bad_usage_leaves_nothing(sce, tmp_path, arguments, message):
    (tmp_path / "empty.cu").touch()
    code, _, errors = sce("optimize", *arguments.split())
    assert code == 2 and message in errors
    assert not (tmp_path / "runs").exists()
