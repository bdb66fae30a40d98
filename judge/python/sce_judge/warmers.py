"""Processes that fill torch.compile's caches on disk ahead of the measurements.

They only save time: if one fails or is late, the measurement compiles for itself.
"""

import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_log = logging.getLogger(__name__)


class Warmers:
    def __init__(self, ordinal: int, count: int) -> None:
        self._ordinal, self._count = ordinal, count
        self._children: list[subprocess.Popen[bytes]] = []
        self._sent = 0

    def prefetch(self, task: dict[str, Any]) -> None:
        """Never blocks."""
        if self._count == 0:
            return
        if len(self._children) < self._count:
            argv = [sys.executable, "-P", "-m", "sce_judge.warmer", str(self._ordinal)]
            self._children.append(subprocess.Popen(argv, stdin=subprocess.PIPE, bufsize=0))
        pipe = self._children[self._sent % self._count].stdin
        self._sent += 1
        assert pipe is not None
        try:
            os.set_blocking(pipe.fileno(), False)
            os.write(pipe.fileno(), json.dumps(task).encode() + b"\n")
        except OSError as error:
            _log.warning("%s is not compiled ahead: %s", task["name"], error)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Compiling touches the GPU now and then, which must not happen while anything is timed."""
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def close(self) -> None:
        for child in self._children:
            child.kill()
            child.communicate()
        self._children, self._count = [], 0

    def _signal(self, number: int) -> None:
        for child in self._children:
            child.send_signal(number)
