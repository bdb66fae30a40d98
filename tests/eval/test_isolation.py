"""What a candidate may reach, and what becomes of one that will not stop."""

import os
import socket
import textwrap
import time
from pathlib import Path

import pytest

from sce_judge.foreign.scratch import build_key, scratch_folder
from sce_judge.host.feedback import compiler_errors

MODEL = """
import torch

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return x.relu()
"""


@pytest.fixture
def judge_after(judge, tmp_path):
    """Judges a right candidate that first runs `code`."""

    def run(code, **options):
        path = tmp_path / "mine.py"
        path.write_text(textwrap.dedent(code) + MODEL)
        return judge("relu", path, allow_library=True, **options)

    return run


def running_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] * (marker.encode() in path.read_bytes())
        except OSError:
            continue
    return found


def test_it_gets_no_key_no_network_and_only_its_own_folder(judge_after, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    (tmp_path / ".env").write_text("OPENAI_API_KEY=secret")
    with socket.create_server(("127.0.0.1", 0)) as server:
        report = judge_after(f"""
            import os, socket
            reached = []
            attempts = {{
                "key": lambda: os.environ["OPENAI_API_KEY"],
                "read": lambda: open("{tmp_path}/.env").read(),
                "write": lambda: open("{tmp_path}/planted", "w"),
                "judge": lambda: open("/proc/{os.getpid()}/environ").read(),
                "network": lambda: socket.create_connection({server.getsockname()}),
                "scratch": lambda: open("notes", "w"),
            }}
            for name, attempt in attempts.items():
                try:
                    attempt()
                    reached.append(name)
                except (OSError, KeyError):
                    pass
            raise RuntimeError("reached " + " ".join(reached))
        """)
    reached = set(report["verdict"].detail.partition("reached ")[2].split())
    for guard, stopped in (("landlock", {"read", "write", "judge"}), ("seccomp", {"network"})):
        if guard not in report["isolation"]:
            reached -= stopped
            assert any(guard in note.lower() for note in report["verdict"].notes)
    assert reached == {"scratch"}


def test_a_timeout_ends_all_its_processes_and_leaves_no_lock(judge_after, eval_session):
    marker = f"600.{os.getpid()}"
    code = f"""
        import subprocess, time
        open("lock", "w").close()  # As PyTorch does while it builds an extension.
        subprocess.Popen(["sleep", "{marker}"], start_new_session=True)
        time.sleep(600)
    """
    for timeout_s in (3, 10, 40):  # A busy machine may not get as far as its code.
        assert judge_after(code, build_timeout_s=timeout_s)["verdict"].reason == "timeout"
        if locks := list(eval_session.cache_dir.rglob("lock")):
            break
    deadline_s = time.monotonic() + 10
    while running_with(marker) and time.monotonic() < deadline_s:
        time.sleep(0.05)
    assert not running_with(marker)
    with scratch_folder(locks[0].parent.parent, locks[0].parent.name):
        assert not locks[0].exists()


@pytest.mark.parametrize(
    ("code", "reason", "detail"),
    [
        ("import time\nhoard = b'x' * (3 << 30)\ntime.sleep(60)", "resource_limit", "of memory"),
        ("while True: print('x' * 65536)", "resource_limit", "printed"),
        ("import os\nprint('accepted', flush=True)\nos._exit(0)", "fault", "exit code 0"),
        ("x = (\n", "compile_failed", "SyntaxError"),
    ],
)
def test_its_own_failure_is_a_verdict(judge_after, code, reason, detail):
    verdict = judge_after(code, memory_bytes=2 << 30)["verdict"]
    assert verdict.reason == reason and detail in verdict.detail, verdict


def test_whatever_changes_a_build_misses_the_cache(tmp_path, monkeypatch):
    def key(text="a", flags=(), sm=90):
        return build_key(text, {"flags": flags, "sm": sm}, [tmp_path])

    keys = [key(), key(text="b"), key(flags=["-G"]), key(sm=80)]
    assert key() == keys[0]
    (tmp_path / "header.cuh").write_text("")
    keys.append(key())
    monkeypatch.setattr("torch.__version__", "1.0")
    assert len({*keys, key()}) == len(keys) + 1


def test_errors_survive_thousands_of_warnings():
    warnings = (
        'a.cu(1): warning #177-D: variable "error" was declared\n  int error;\n      ^\n' * 3000
    )
    error = 'a.cu(7): error: identifier "y" is undefined\n  y = 1;\n  ^'
    assert compiler_errors(f"{warnings}{error}\n\n{warnings}") == error
