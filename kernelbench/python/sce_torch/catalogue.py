"""The built-in suites: problems as data, from which a file in KernelBench's format is written."""

import functools
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

_FOLDER = Path(__file__).parent / "catalogues"


@dataclass(frozen=True)
class Entry:
    """catalogues/kernelbench-l1.toml explains the fields."""

    name: str
    family: str
    inputs: dict[str, str]
    sizes: dict[str, list[int]]
    forward: str = "layer(x)"
    layer: str = ""
    code: str = ""  # What its file has between the sizes and the model.

    def source(self, shape: str) -> str:
        column = ("full", "small").index(shape)
        arguments = ", ".join(self.inputs)
        draws = [f"{name} = {draw}" for name, draw in self.inputs.items()]
        return (
            (_FOLDER / "problem.py.in")
            .read_text(encoding="utf-8")
            .format(
                name=self.name,
                sizes="\n".join(f"{name} = {pair[column]}" for name, pair in self.sizes.items()),
                code=self.code,
                layer=f"\n        self.layer = {self.layer}" if self.layer else "",
                arguments=arguments,
                forward=self.forward.replace("layer(", "self.layer("),
                draws="\n    ".join(draws),
            )
        )


def _with_code(entry: Entry, preamble: str, definitions: dict[str, str]) -> Entry:
    """A definition may name those before it."""
    named = " ".join([entry.forward, entry.layer, *entry.inputs.values()])
    parts: list[str] = []
    for name, text in reversed(definitions.items()):
        if re.search(rf"(?<![\w.]){name}\(", named):
            parts.insert(0, "\n\n\n" + text.strip())
            named += text
    return replace(entry, code=(preamble and "\n\n" + preamble.strip()) + "".join(parts))


@functools.cache
def entries(suite: str) -> dict[int, Entry]:
    """By problem number. Empty for a suite that has no catalogue."""
    for path in _FOLDER.glob("*.toml"):
        if path.stem == suite:
            tables = tomllib.loads(path.read_text(encoding="utf-8"))
            shared = tables.pop("preamble", ""), tables.pop("definitions", {})
            return {int(n): _with_code(Entry(**fields), *shared) for n, fields in tables.items()}
    return {}
