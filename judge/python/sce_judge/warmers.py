"""Processes that fill torch.compile's caches on disk ahead of the measurements.

They only save time: if one fails or is late, the measurement compiles for itself. A mode that tunes
its kernels must time them, so the warmers and the judge then take turns on the GPU, by a lock.
"""

import fcntl
import json
import logging
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

_LONGEST_WAIT_S = 300

_log = logging.getLogger(__name__)


@contextmanager
def turn_on_gpu(lock: str) -> Iterator[None]:
    with open(lock) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@dataclass
class _Warmer:
    process: subprocess.Popen[bytes]
    sent: int = 0
    finished: int = 0


class Warmers:
    """Tuning takes many times as long as compiling, so it gets up to `most` processes."""

    def __init__(self, ordinal: int, count: int, most: int) -> None:
        self._ordinal, self._count, self._most = ordinal, count, most
        self._warmers: list[_Warmer] = []
        self._lock = tempfile.NamedTemporaryFile()  # noqa: SIM115 - it lasts as long as this.
        self._places: dict[str, tuple[_Warmer, int]] = {}  # A task's warmer, and its number there.

    def prefetch(self, task: dict[str, Any]) -> None:
        """Never blocks."""
        if self._count == 0:
            return
        if len(self._warmers) < (self._most if task["tunes"] else self._count):
            argv = [
                sys.executable,
                "-P",
                "-m",
                "sce_judge.warmer",
                str(self._ordinal),
                self._lock.name,
            ]
            pipe = subprocess.PIPE
            self._warmers.append(
                _Warmer(subprocess.Popen(argv, stdin=pipe, stdout=pipe, bufsize=0))
            )
        warmer = min(self._warmers, key=lambda each: each.sent)
        requests = warmer.process.stdin
        assert requests is not None
        try:
            os.set_blocking(requests.fileno(), False)
            os.write(requests.fileno(), json.dumps(task).encode() + b"\n")
        except OSError as error:
            _log.warning("%s is not compiled ahead: %s", task["name"], error)
            return
        warmer.sent += 1
        self._places[task["source_json"]] = warmer, warmer.sent

    def wait_for(self, task: dict[str, Any]) -> None:
        """Until its warmer has finished it, or has gone. The caller must not hold the turn."""
        if task["source_json"] not in self._places:
            return
        warmer, number = self._places.pop(task["source_json"])
        replies, end_s = warmer.process.stdout, time.monotonic() + _LONGEST_WAIT_S
        assert replies is not None
        while warmer.finished < number:
            is_ready = select.select([replies], [], [], max(end_s - time.monotonic(), 0))[0]
            if not (is_ready and replies.read(1)):
                return
            warmer.finished += 1

    def turn(self) -> AbstractContextManager[None]:
        """No warmer times anything within it."""
        return turn_on_gpu(self._lock.name)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Compiling touches the GPU now and then, which must not happen while anything is timed."""
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def close(self) -> None:
        for warmer in self._warmers:
            warmer.process.kill()
            warmer.process.communicate()
        self._warmers, self._count, self._places = [], 0, {}

    def _signal(self, number: int) -> None:
        for warmer in self._warmers:
            warmer.process.send_signal(number)
