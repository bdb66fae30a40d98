"""The process that candidates run in (judge/runner), and its replacement when it dies."""

import json
import logging
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from sce_judge.verdict import Rejected, reject

_START_TIMEOUT_S = 120.0
# All that a runner needs of the environment. No key is among it.
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "CUDA_", "NVIDIA_", "ASAN_", "UBSAN_", "TSAN_")

_log = logging.getLogger(__name__)


class RunnerError(OSError):
    """The runner cannot be used, through no fault of a candidate."""


class _Process:
    def __init__(self, argv: Sequence[str], fds: Sequence[int]) -> None:
        self.program = ""  # The one that it holds.
        environment = {k: v for k, v in os.environ.items() if k.startswith(_PASSED_ON)}
        try:
            self._child = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=fds, env=environment
            )
        except OSError as error:
            raise RunnerError(f"{argv[0]} cannot be started: {error.strerror}") from error

    def ask(self, request: dict[str, Any], timeout_s: float) -> dict[str, Any]:
        """Raises Rejected if the process dies or does not answer."""
        assert self._child.stdin is not None and self._child.stdout is not None
        deadline_s, line = time.monotonic() + timeout_s, b""
        try:
            self._child.stdin.write(json.dumps(request).encode() + b"\n")
            self._child.stdin.flush()
        except BrokenPipeError:
            _log.warning("the runner has ended; reading its last words")
        while not line.endswith(b"\n"):
            left_s = max(deadline_s - time.monotonic(), 0)
            if not select.select([self._child.stdout], [], [], left_s)[0]:
                raise reject("timeout", f"it did not end within {timeout_s:.1f} s")
            data = os.read(self._child.stdout.fileno(), 1 << 16)
            if not data:
                code = self._child.wait()
                cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
                raise reject("fault", f"its process died: {cause}")
            line += data
        return json.loads(line)

    def close(self) -> None:
        self._child.kill()
        self._child.communicate()


class Runner:
    """A CUDA context takes long to create, and much of the card. So a spare process is kept, but
    only once a candidate has ended one."""

    def __init__(self, argv: Sequence[str], fds: Sequence[int]) -> None:
        self._argv, self._fds = argv, fds
        self._processes: list[_Process] = []
        self._arena: dict[str, Any] | None = None
        self._attached = self._keeps_spare = False

    def start(self) -> None:
        while len(self._processes) < 1 + self._keeps_spare:
            self._processes.append(_Process(self._argv, self._fds))

    def use_arena(self, address: dict[str, Any] | None) -> None:
        """Lets go of the arena before it is freed, or names the next one."""
        if self._attached:
            self._control({"op": "detach"})
        self._arena, self._attached = address, False

    def run(self, program: str, request: dict[str, Any], timeout_s: float) -> dict[str, Any]:
        """Runs some of the program's launches. Raises Rejected for the candidate's failures and
        RunnerError for others."""
        if not self._attached:
            self.start()
            self._control({"op": "attach", "arena": self._arena})
            self._attached = True
        process = self._processes[0]
        if process.program != program:
            request, process.program = request | {"program": program}, program
        try:
            reply = process.ask({"op": "run"} | request, timeout_s)
        except Rejected:
            self._retire()
            raise
        if "reason" in reply:
            if reply["fatal"]:
                self._retire()
            raise reject(reply["reason"], reply["detail"])
        return reply

    def close(self) -> None:
        while self._processes:
            self._retire()

    def _control(self, request: dict[str, Any]) -> None:
        try:
            failure = self._processes[0].ask(request, _START_TIMEOUT_S).get("detail")
        except Rejected as error:
            failure = error.verdict.detail
        if failure is not None:
            self._retire()
            raise RunnerError(
                f"{self._argv[0]} cannot {request['op']} the shared memory: {failure}"
            )

    def _retire(self) -> None:
        self._processes.pop(0).close()
        self._attached, self._keeps_spare = False, True
