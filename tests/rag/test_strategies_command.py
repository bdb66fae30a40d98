"""`sce strategies`, as a user runs it."""

import json
import subprocess

import pytest
from checkout import SCE

SCAN = """
__global__ void f(const float* a, float* b, int n) {
  float z = 0;
  for (int j = 0; j < n; j++) { z += a[j]; b[j] = z; }
}
"""
RECORD = {
    "problem": {"key": "k", "name": "our \x1b[2J sum", "family": "ours"},
    "strategy": {"free_text": ["one block for each row"]},
    "outcome": "EMULATED",
    "initial_source": SCAN,
}


@pytest.fixture
def strategies(tmp_path):
    def run(*arguments, history="a history", code=0):
        command = [SCE, "strategies", *arguments, "--history", history]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == code, result.stderr
        return result.stdout if code == 0 else result.stderr

    return run


def test_a_shared_record_is_found_by_its_kernel(strategies, tmp_path):
    lines = [{"format": "sce-history", "version": 1}, RECORD]
    (tmp_path / "in.jsonl").write_bytes("\r\n".join(map(json.dumps, lines)).encode("utf-8-sig"))
    (tmp_path / "my kernel.cu").write_bytes(SCAN.encode("utf-8-sig"))
    strategies("import", "in.jsonl")
    strategies("export", "out.jsonl", "--skip-starter")
    strategies("import", "out.jsonl", history="other")

    report = json.loads(strategies("query", "my kernel.cu", "--json", history="other"))
    (match,) = [match for match in report["matches"] if match["family"] == "ours"]
    assert (match["similarity"], match["speedup"]) == (1, None)
    assert "one block for each row" in match["strategy"]
    assert SCAN in strategies("show", str(match["id"]), "--source", history="other")
    listing = strategies("list", "--filter", "OURS", history="other")
    assert "our ?[2J sum" in listing


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x7fELF\2\1\0\0\0", "binary"),
        (b" " * 2**21, "limit"),
        (b"hi", "__global__"),
        (b"// caf\xe9", "save it as UTF-8"),
    ],
    ids=["empty", "binary", "oversized", "prose", "latin-1"],
)
def test_query_refuses_what_is_no_kernel(strategies, tmp_path, content, cause):
    (tmp_path / "bad.cu").write_bytes(content)
    message = strategies("query", "bad.cu", code=2)
    assert "bad.cu" in message
    assert cause in message


def test_export_replaces_only_an_export(strategies, tmp_path):
    (tmp_path / "kernel.cu").write_text(SCAN)
    assert "kernel.cu" in strategies("export", "kernel.cu", code=2)
    assert (tmp_path / "kernel.cu").read_text() == SCAN
    assert "not an exported history" in strategies("import", "kernel.cu", code=2)
