"""A full disk, a damaged cache and a killed process, as `sce run` meets them."""

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from checkout import SCE

MODEL = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x) + 2

def get_inputs():
    return [torch.randn(16, 33)]
"""
RUN = ["run", "--problem", "model.py", "--epochs", "0", "--seeds", "1", "--device", "cpu", "--json"]
HEADER = {"format": "sce-history", "version": 1}


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def write_records(file, first, count):
    records = [
        {"problem": {"key": f"k{i}"}, "outcome": "FAILED", "failure": str(7**i)[:900]}
        for i in range(first, first + count)
    ]
    Path(file).write_text("\n".join(map(json.dumps, [HEADER, *records])))


def own_records(sce, history):
    code, output, errors = sce("strategies", "export", "--skip-starter", "--history", history)
    assert (code, errors) == (0, "")
    return len(output.splitlines()) - 1


def limited(limit_bytes, *arguments):
    """No file may grow past the limit."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))

    return subprocess.run([SCE, *arguments], capture_output=True, text=True, preexec_fn=limit)


def test_a_history_that_cannot_grow_loses_nothing(sce):
    write_records("old.jsonl", 0, 5)
    write_records("new.jsonl", 1000, 300)
    assert sce("strategies", "import", "old.jsonl", "--history", "h")[0] == 0
    for limit_bytes in (0, 100, 1000, 5000, 20_000, 100_000):
        done = limited(limit_bytes, "strategies", "import", "new.jsonl", "--history", "h")
        assert done.returncode == 3, done.stderr
        assert own_records(sce, "h") == 5
        assert limited(limit_bytes, "strategies", "list", "--history", "fresh").returncode == 3
    assert own_records(sce, "fresh") == 0


def test_a_full_file_system_is_exit_code_3(sce):
    def in_own_mounts(script):
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
        return subprocess.run(command, capture_output=True, text=True)

    Path("disk").mkdir()
    if in_own_mounts("mount -t tmpfs none disk").returncode != 0:
        pytest.skip("this user may not mount a file system")
    write_records("old.jsonl", 0, 5)
    write_records("new.jsonl", 1000, 300)
    assert sce("strategies", "import", "old.jsonl", "--history", "h")[0] == 0
    for free_kib in (0, 4, 8, 16, 32, 128):
        done = in_own_mounts(
            "mount -t tmpfs -o size=2m none disk && cp -r h disk && "
            f"head -c {free_kib}k /dev/zero > disk/spare; cat /dev/zero > disk/rest; rm disk/spare;"
            f"{shlex.quote(str(SCE))} strategies import new.jsonl --history disk/h; "
            f"code=$?; cp -r disk/h after{free_kib}; exit $code"
        )
        assert done.returncode == 3 and "No space left" in done.stderr, done.stderr
        assert own_records(sce, f"after{free_kib}") == 5


def test_output_to_a_full_device_is_exit_code_3():
    with open("/dev/full", "w") as full:
        done = subprocess.run([SCE, "strategies", "export"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 3


@pytest.mark.parametrize("file", ["sce.log", "report.html"])
def test_a_log_or_report_that_does_not_fit_is_exit_code_3(sce, tmp_path, file):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / file).symlink_to("/dev/full")
    code, output, errors = sce(*RUN, "--out", "out")
    assert code == 3 and "No space left" in errors
    assert json.loads(output)["problems"][0]["status"] == "emulated"


def test_a_compiler_without_room_is_not_held_against_the_strategy(sce, tmp_path):
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    compiler = tmp_path / "bin/g++"
    compiler.parent.mkdir()
    complaint = "echo 'ld: final link failed: No space left on device' >&2; exit 1"
    compiler.write_text(f'#!/bin/sh\n[ "$1" = --version ] && exit 0\n{complaint}\n')
    compiler.chmod(0o755)
    code, _, errors = sce(*RUN, "--out", "out", **cache)
    assert code == 3 and "out of disk space" in errors
    assert "compile_failed" not in (tmp_path / "out/journal.jsonl").read_text()

    compiler.unlink()
    code, output, errors = sce(*RUN, "--out", "out", "--resume", **cache)
    assert (code, json.loads(output)["problems"][0]["status"]) == (0, "emulated"), errors


def test_damaged_binaries_are_rebuilt(sce, tmp_path):
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    first = json.loads(sce(*RUN, "--no-rag", **cache)[1])["problems"][0]
    kernels = tmp_path / "cache/sce/kernels"
    binaries = {f: f.read_bytes() for f in kernels.glob("*/*") if f.suffix in (".so", ".cubin")}
    assert {file.suffix for file in binaries} == {".so", ".cubin"}
    for file, content in binaries.items():
        file.write_bytes(content[:200] + bytes(len(content) - 200))
    code, output, errors = sce(*RUN, "--no-rag", "--out", "again", **cache)
    assert code == 0, errors
    assert json.loads(output)["problems"][0]["strategy"] == first["strategy"]
    assert all(file.read_bytes() == content for file, content in binaries.items())
    assert own_records(sce, tmp_path / "data/sce/history") == 1  # The win, and no failure.


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


# Stands for a language model that takes long, and has a child that ignores SIGTERM.
SLOW = """#!/bin/sh
trap '' TERM
sleep 600 &
echo $PPID $$ $! > pids.tmp && mv pids.tmp pids
wait
"""
# Starts sce from a thread that ends at once.
CALLER = """
import os, subprocess, sys, threading, time
environment = dict(os.environ, **{sys.argv[1]: str(os.getpid())})
start = lambda: subprocess.Popen(sys.argv[2:], env=environment, stdout=subprocess.PIPE)
threading.Thread(target=start).start()
time.sleep(600)
"""


@pytest.mark.parametrize("variable", ["SCE_CALLER_PID", "UNRELATED"])
def test_nothing_outlives_a_kill(tmp_path, variable):
    (tmp_path / "slow").write_text(SLOW)
    (tmp_path / "slow").chmod(0o755)
    (tmp_path / "one.yaml").write_text("llm: {children: 1}")
    command = [SCE, *RUN, "--llm", f"command/{tmp_path}/slow", "--llm-only", "--config", "one.yaml"]
    with subprocess.Popen([sys.executable, "-c", CALLER, variable, *command]) as caller:
        try:
            wait_until((tmp_path / "pids").exists)
        finally:
            caller.kill()
    search, *others = map(int, (tmp_path / "pids").read_text().split())
    if variable == "UNRELATED":  # As under nohup.
        time.sleep(0.5)
        assert all(map(running, [search, *others]))
        os.kill(search, signal.SIGKILL)
    wait_until(lambda: not any(map(running, [search, *others])))


def test_a_caller_must_be_a_process_id(sce):
    code, _, errors = sce("strategies", "list", SCE_CALLER_PID="me")
    assert code == 2 and "SCE_CALLER_PID" in errors
