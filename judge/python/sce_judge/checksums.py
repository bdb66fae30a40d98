"""Notices cached files that were damaged after they were built."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def record(files: Iterable[Path], listing: Path) -> None:
    listing.write_text(_sums(files), "utf-8")


def are_intact(files: Iterable[Path], listing: Path) -> bool:
    """False also if nothing was recorded."""
    with suppress(OSError):
        return listing.read_bytes() == _sums(files).encode()
    return False


def _sums(files: Iterable[Path]) -> str:
    lines = []
    for file in sorted(files):
        with file.open("rb") as data:
            lines.append(f"{hashlib.file_digest(data, 'sha256').hexdigest()}\n")
    return "".join(lines)
