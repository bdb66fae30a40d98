"""Puts a Model and get_inputs() after a benchmark's own code."""

from pathlib import Path
from typing import Any


def with_model(text: str, template: str, **values: Any) -> str:
    """The benchmark's code comes first, so that a message has its own line numbers."""
    form = Path(__file__).with_name(f"{template}.py.in").read_text("utf-8")
    return text + "\n\n" + form.format(**{name: repr(value) for name, value in values.items()})
