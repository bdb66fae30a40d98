"""Says why a candidate's code failed, in a few lines."""

import re
import traceback

_ERROR = re.compile(
    r"(?:^|[\s:])(?:error|fatal)(?: #[\w-]+)? *:|undefined (?:reference|symbol)", re.I
)
_DIAGNOSTIC = re.compile(r"\b(?:warning|remark|note)\b[ #\w-]*:|^\[\d+/\d+\]|^ninja:", re.I)
_MOST_LINES, _LONGEST_LINE, _CONTEXT_LINES = 30, 300, 3


def compiler_errors(log: str) -> str:
    """The errors and the lines that show their place, however many warnings surround them."""
    kept: list[str] = []
    context = 0
    for line in log.splitlines():
        if _DIAGNOSTIC.search(line):
            context = 0
        elif _ERROR.search(line):
            context = 1 + _CONTEXT_LINES
        if context and line.strip():
            kept.append(line[:_LONGEST_LINE])
        context = max(context - 1, 0)
    return "\n".join(kept[:_MOST_LINES])


def explain(error: BaseException) -> str:
    text = str(error).strip()
    if "\n" in text and (errors := compiler_errors(text)) and "CUDA error" not in text:
        return errors
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"line {f.lineno}: " for f in frames if f.filename.endswith("candidate.py")]
    return f"{''.join(lines[-1:])}{type(error).__name__}: {text[:2000]}"
