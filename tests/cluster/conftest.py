"""A run whose judges a test can hold, and a Slurm cluster of the test's own."""

import contextlib
import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# Nothing may take any of this for more than text.
OUT = "my run; $(touch oops) '%j'"
SEARCH = "run --suite kernelbench-l1 --problems 19 --seeds 2 --population 2 --epochs 1"
SEARCH += " --generations 1 --no-rag --no-roofline --no-baselines --json"


def wait_for(condition: Callable[[], object]) -> object:
    deadline = time.monotonic() + 200
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return result


class Run:
    def __init__(self, folder: Path, start: Callable[..., subprocess.Popen]) -> None:
        self.out, self.control, self._start = folder / OUT, folder / "control", start
        self.control.mkdir()
        self.search = SEARCH.split()
        self.process: subprocess.Popen | None = None
        python = shlex.quote(os.environ.get("SCE_PYTHON", sys.executable))
        stand_in = shlex.join([str(HERE / "stand_in_judge.py"), str(self.control)])
        wrapper = folder / "python"
        wrapper.write_text(
            f'#!/bin/sh\n[ "$3" != sce_judge.worker ] || set -- {stand_in} "$@"\n'
            f'exec {python} "$@"\n'
        )
        wrapper.chmod(0o755)
        self.variables = {"SCE_PYTHON": str(wrapper)}

    def start(self, *flags: str) -> None:
        self.process = self._start(*self.search, "--out", OUT, *flags, **self.variables)

    def end(self) -> tuple[int, str]:
        _, errors = self.process.communicate(timeout=300)
        return self.process.returncode, errors

    def result(self) -> dict:
        """The one problem of a run that must end well, with no evaluation counted twice."""
        code, errors = self.end()
        assert code == 0, errors
        lines = [line for line in self.journal() if line["stage"] != "compare"]
        keys = {(line["candidate"], line["stage"], line.get("worker")) for line in lines}
        assert len(keys) == len(lines)
        (problem,) = json.loads((self.out / "results.json").read_text())["problems"]
        return problem

    def journal(self) -> list[dict]:
        return [json.loads(line) for line in (self.out / "journal.jsonl").read_text().splitlines()]

    def hold(self, op: str, held: bool = True) -> None:
        file = self.control / f"hold-{op}"
        file.touch() if held else file.unlink()

    def until(self, condition: Callable[[], object]) -> object:
        def checked() -> object:
            assert self.process.poll() is None, self.process.stderr.read()
            return condition()

        return wait_for(checked)

    def until_logged(self, text: str, times: int = 1) -> None:
        log = self.out / "sce.log"
        self.until(lambda: log.exists() and log.read_text().count(text) >= times)

    def jobs_asked(self, op: str) -> set[str]:
        logs = self.control.glob("requests-*")
        return {log.name.removeprefix("requests-") for log in logs if op in log.read_text().split()}

    def environment_of(self, job: str) -> dict[str, str]:
        return json.loads((self.control / f"environment-{job}").read_text())

    def pid_of(self, job: str) -> int:
        return json.loads((self.out / "executor/jobs" / job / "status.json").read_text())["pid"]


@pytest.fixture
def run(tmp_path, start):
    run = Run(tmp_path, start)
    yield run
    if run.process is not None and run.process.poll() is None:
        run.process.kill()
        run.process.communicate()
    assert not list(tmp_path.rglob("oops"))


class Cluster:
    """munged, slurmctld and two slurmd, with a folder, a key and ports of their own."""

    def __init__(self, root: Path, stack: contextlib.ExitStack) -> None:
        self.root, self._stack = root, stack
        self.conf = str(root / "slurm.conf")
        self._environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "SLURM_CONF": self.conf}
        self._daemons: dict[str, subprocess.Popen] = {}
        with contextlib.ExitStack() as held:
            servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            ports = [server.getsockname()[1] for server in servers]
        fields = {"host": socket.gethostname().split(".")[0], "user": getpass.getuser()}
        text = (HERE / "slurm.conf").read_text().format(root=root, ports=ports, **fields)
        Path(self.conf).write_text(text)
        (root / "gres.conf").write_text("NodeName=n1,n2 Name=gpu File=/dev/null\n")
        (root / "state").mkdir()
        (root / "munge.key").write_bytes(os.urandom(128))
        (root / "munge.key").chmod(0o600)
        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        self._spawn("munged", "munged", "-F", "--force", f"--socket={root}/munge.socket", *files)
        wait_for((root / "munge.socket").exists)
        self._spawn("slurmctld", "slurmctld", "-D")

    def _spawn(self, name: str, *argv: str) -> None:
        with (self.root / f"{name}.out").open("w") as log:
            daemon = subprocess.Popen(argv, env=self._environment, stdout=log, stderr=log)
        self._daemons[name] = daemon
        self._stack.callback(daemon.wait)
        self._stack.callback(daemon.kill)

    def ask(self, *argv: str) -> list[str]:
        for name, daemon in self._daemons.items():
            assert daemon.poll() is None, (self.root / f"{name}.out").read_text()
        done = subprocess.run(argv, env=self._environment, capture_output=True, text=True)
        return done.stdout.splitlines()

    def jobs(self, field: str = "%N") -> dict[str, str]:
        lines = self.ask("squeue", "-h", "-t", "PENDING,RUNNING", "-o", f"%i {field}")
        return dict(line.split(" ", 1) for line in lines)

    def mend(self) -> None:
        """Starts the nodes that are not running, and waits until both are free."""
        for node in {"n1", "n2"} - set(self._daemons):
            self._spawn(node, "slurmd", "-D", "-N", node)
        wait_for(lambda: self.ask("sinfo", "-h", "-N", "-o", "%t") == ["idle", "idle"])

    def clear(self) -> None:
        self.ask("scancel", "--signal=KILL", "--partition=gpus")
        self.ask("scancel", "--partition=gpus")
        self.mend()

    def kill_node(self, node: str, job_pid: int) -> None:
        """As a loss of power would: its slurmd, the job's slurmstepd and the job, with no word."""
        stepd = int(Path(f"/proc/{job_pid}/stat").read_text().rsplit(")", 1)[1].split()[1])
        assert Path(f"/proc/{stepd}/comm").read_text() == "slurmstepd\n"
        daemon = self._daemons.pop(node)
        for pid in (daemon.pid, stepd, job_pid):
            os.kill(pid, signal.SIGKILL)
        daemon.wait()

    def cut_off_node(self, node: str) -> None:
        """Its job lives on, where the controller cannot reach it."""
        daemon = self._daemons.pop(node)
        daemon.kill()
        daemon.wait()


@pytest.fixture(scope="module")
def slurm():
    if not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.fail("Slurm is missing; scripts/test installs it")
    with contextlib.ExitStack() as stack:
        # A socket's path must be short.
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        yield Cluster(root, stack)


@pytest.fixture
def cluster(slurm, run):
    slurm.mend()
    run.variables["SLURM_CONF"] = slurm.conf
    yield slurm
    if run.process is not None:
        run.process.kill()
    slurm.clear()
