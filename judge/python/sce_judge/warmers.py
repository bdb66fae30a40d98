"""Processes that fill torch.compile's caches on disk ahead of the measurements.

They only save time: if one fails, the measurement compiles for itself. Every warmer gets
every task, and the first that is free claims it. A mode that tunes its kernels must time them, so
the warmers and the judge take turns on the GPU.
"""

import fcntl
import hashlib
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

_LONGEST_WAIT_S = 300

_log = logging.getLogger(__name__)


class Board:
    """A folder through which the processes agree."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Nobody else times anything within it."""
        with (self.folder / "turn").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def claim(self, task: dict[str, Any]) -> bool:
        try:
            self._mark(task, "claimed").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def finish(self, task: dict[str, Any]) -> None:
        self._mark(task, "finished").touch()

    def is_finished(self, task: dict[str, Any]) -> bool:
        return self._mark(task, "finished").exists()

    def _mark(self, task: dict[str, Any], state: str) -> Path:
        return self.folder / f"{hashlib.sha256(task['source_json'].encode()).hexdigest()}.{state}"


class Warmers:
    """Tuning takes many times as long as compiling, so it gets up to `most` processes."""

    def __init__(self, ordinal: int, count: int, most: int) -> None:
        self._ordinal, self._count, self._most = ordinal, count, most
        self._children: list[subprocess.Popen[bytes]] = []
        self._folder = tempfile.TemporaryDirectory(prefix="sce-warmers-")
        self._board = Board(Path(self._folder.name))
        self._sent: set[str] = set()
        self._first_asked_s: dict[str, float] = {}

    def prefetch(self, task: dict[str, Any]) -> None:
        """Never blocks."""
        if self._count and len(self._children) < (self._most if task["tunes"] else self._count):
            argv = [sys.executable, "-P", "-m", "sce_judge.warmer"]
            argv += [str(self._ordinal), self._folder.name]
            self._children.append(subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0))
        for child in self._children:
            assert child.stdin is not None
            try:
                os.set_blocking(child.stdin.fileno(), False)
                os.write(child.stdin.fileno(), json.dumps(task).encode() + b"\n")
                self._sent.add(task["source_json"])
            except OSError as error:
                _log.warning("a warmer does not take %s: %s", task["name"], error)

    def is_coming(self, task: dict[str, Any], also_queued: bool) -> bool:
        """Whether to wait for it. If not, no warmer begins it any more."""
        source, now_s = task["source_json"], time.monotonic()
        if source not in self._sent or self._board.is_finished(task):
            return False
        waited_s = now_s - self._first_asked_s.setdefault(source, now_s)
        if waited_s > _LONGEST_WAIT_S or any(each.poll() is not None for each in self._children):
            return False
        if not also_queued and self._board.claim(task):
            self._board.finish(task)
            return False
        return True

    def retire_if_done(self) -> None:
        """Their contexts take memory, which counts beside a user's own process."""
        if all(self._board.is_finished({"source_json": each}) for each in self._sent):
            self._stop()

    def turn(self) -> AbstractContextManager[None]:
        return self._board.turn()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Compiling touches the GPU now and then, which must not happen while anything is timed."""
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def close(self) -> None:
        self._stop()
        self._count = 0

    def _stop(self) -> None:
        for child in self._children:
            child.kill()
            child.communicate()
        self._children, self._sent = [], set()

    def _signal(self, number: int) -> None:
        for child in self._children:
            child.send_signal(number)
