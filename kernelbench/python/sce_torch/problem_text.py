"""A problem's text, and the errors that name its file."""

from dataclasses import dataclass
from pathlib import Path

MAX_FILE_BYTES = 4 << 20


class ProblemError(Exception):
    """A problem that cannot be used. The message names the file and the cause."""


class Refusal(Exception):
    """A program does something that kernels cannot. The message says what, and `line` where."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line  # Zero where the traceback has it.


@dataclass(frozen=True)
class Training:
    """Which pass of a file's training step is the problem."""

    is_backward: bool
    recomputes: bool  # Whether the backward pass makes the operands of its products again.


@dataclass(frozen=True)
class Source:
    origin: str  # A path, or words that name a catalogue entry.
    text: str
    file: Path | None = None  # Its `__file__`, beside which it imports.
    without_dropout: bool = False
    import_folders: tuple[Path, ...] = ()  # Where else it imports from.
    band: int | None = None  # The most that the product of its size_ranges may be.
    sizes: dict[str, float] | None = None  # Their values, if not the band's hints.
    training: Training | None = None  # With it, the text ends in a comment that names the pass.


def read_text(path: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise ProblemError(f"{path}: cannot be read: {error.strerror}") from error
    if len(data) > most_bytes:
        raise ProblemError(f"{path}: a problem file may have at most {most_bytes >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ProblemError(f"{path}:{line}: is not UTF-8; save it as UTF-8") from error
    if "\0" in text:
        raise ProblemError(f"{path}: is not text; give a Python file, saved as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
