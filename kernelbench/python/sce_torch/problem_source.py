"""Turns a problem's spec into the text of a file in KernelBench's format, without PyTorch.

A spec is `{"file": PATH}` or `{"suite": NAME, "id": N, "shape": "full" | "small"}`. The file of a
benchmark, whose problems are defined with dropout off, has `"without_dropout": true`.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sce_torch import catalogue

Spec = dict[str, Any]

MAX_FILE_BYTES = 4 << 20
_COPY_MARK = "# sce runs this file beside "


class ProblemError(Exception):
    """A problem that cannot be used. The message names the file and the cause."""


class Refusal(Exception):
    """A program does something that kernels cannot. The message says what, and `line` where."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line  # Zero where the traceback has it.


@dataclass(frozen=True)
class Source:
    origin: str  # A path, or words that name a catalogue entry.
    text: str
    file: Path | None = None  # Its `__file__`, beside which it imports.
    without_dropout: bool = False


def read_source(spec: Spec | str) -> Source:
    """Takes a spec or its JSON. Raises ProblemError."""
    fields: Spec = json.loads(spec) if isinstance(spec, str) else spec
    if "file" in fields:
        path, without_dropout = Path(fields["file"]), fields.get("without_dropout", False)
        text = _read_file(path)
        originals = re.findall(rf'^{_COPY_MARK}(".*")$', text, re.M)
        file = Path(json.loads(originals[-1])) if originals else path.absolute()
        return Source(fields["file"], text, file, without_dropout)
    origin = f"{fields['suite']} problem {fields['id']}"
    entry = catalogue.entries(fields["suite"]).get(fields["id"])
    if entry is None:
        raise ProblemError(f"{origin} is not in the catalogue; pass a checkout with --suite-dir")
    return Source(origin, entry.source(fields.get("shape", "full")))


def marked_as_copy(text: str, original: str) -> str:
    """For a problem that is made from the file `original` and written elsewhere.

    If it reads or imports what lies beside that file, a last line says where that is.
    """
    path = Path(original).absolute()
    imported = re.findall(r"^\s*(?:from|import)\s+([\w, ]+)", text, re.M)
    names = re.findall(r"\w+", " ".join(imported))
    beside = (path.with_name(name + ending) for name in names for ending in ("", ".py"))
    if _COPY_MARK in text or not ("__file__" in text or any(each.exists() for each in beside)):
        return text
    return f"{text}\n{_COPY_MARK}{json.dumps(str(path))}\n"


def _read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ProblemError(f"{path}: cannot be read: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise ProblemError(f"{path}: a problem file may have at most {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ProblemError(f"{path}:{line}: is not UTF-8; save it as UTF-8") from error
    if "\0" in text:
        raise ProblemError(f"{path}: is not text; give a Python file, saved as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
