"""A candidate's own folder, which is also the cache of its builds."""

import fcntl
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from sce_judge import checksums

_MOST_KEPT = 64
_MOST_INCLUDED_FILES = 100_000


def build_key(text: str, settings: dict[str, Any], includes: Sequence[Path]) -> str:
    """Differs wherever a build could."""
    files = []
    for folder in includes:
        for path, _ in zip(folder.rglob("*"), range(_MOST_INCLUDED_FILES), strict=False):
            if path.is_file():
                files.append((str(path), path.stat().st_size, path.stat().st_mtime_ns))
    parts = [text, settings, sorted(files), torch.__version__, torch.__file__, sys.version]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@contextmanager
def scratch_folder(root: Path, key: str) -> Iterator[Path]:
    """Waits for any other process that uses it. The system frees the lock of one that is killed."""
    root.mkdir(parents=True, exist_ok=True)
    _trim(root)
    with (root / f"{key}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        folder, listing = root / key, root / f"{key}.sha256"
        files = _files(folder)
        # PyTorch would wait for ever on the lock file of a build that was killed.
        if any(file.name == "lock" for file in files) or not checksums.are_intact(files, listing):
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        try:
            yield folder
        finally:
            with suppress(OSError):  # It is then built again.
                checksums.record(_files(folder), listing)


def _files(folder: Path) -> list[Path]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def _trim(root: Path) -> None:
    """Removes the folders that were used longest ago. Their empty lock files stay."""
    folders = [
        path for path in root.iterdir() if path.with_suffix(".lock").exists() and path.is_dir()
    ]
    folders.sort(key=lambda folder: folder.with_suffix(".lock").stat().st_mtime)
    for folder in folders[:-_MOST_KEPT]:
        with folder.with_suffix(".lock").open() as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder, ignore_errors=True)
