"""Keeps the cache of torch.compile's baselines from growing without bound."""

import fcntl
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

_MOST_BYTES = 4 << 30
_WEIGHED_EVERY_S = 24 * 3600  # It takes seconds.


def held(folder: Path, most_bytes: int = _MOST_BYTES) -> IO[str]:
    """Nobody empties `folder` until the result is closed.

    Its entries refer to each other, so one that is too large and not in use goes as a whole.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    path = folder.with_suffix(".lock")
    lock = path.open("a")
    if time.time() - path.stat().st_mtime > _WEIGHED_EVERY_S:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _size_bytes(folder) > most_bytes:
                shutil.rmtree(folder, ignore_errors=True)
            path.touch()
    fcntl.flock(lock, fcntl.LOCK_SH)
    return lock


def _size_bytes(folder: Path) -> int:
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sum(file.lstat().st_size for file in files)
