"""A definition and its workloads, as SOL-ExecBench and FlashInfer-Bench write them."""

import json
from pathlib import Path
from typing import Any

from sce_torch.benchmarks.model import with_model
from sce_torch.problem_text import ProblemError, Source, read_text

Json = dict[str, Any]

_FIELDS = {"name": str, "axes": dict, "inputs": dict, "outputs": dict, "reference": str}
_MOST_WORKLOAD_BYTES = 64 << 20


def parsed(text: str, path: Path | str, line: int = 1) -> Json:
    """`text` starts at that line of the file."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise ProblemError(f"{path}:{line + error.lineno - 1}: not JSON: {error.msg}") from None
    except RecursionError:
        raise ProblemError(f"{path}:{line}: is nested too deeply") from None
    if not isinstance(value, dict):
        raise ProblemError(f"{path}:{line}: must be a JSON object")
    return value


def read_definition(file: Path) -> Json:
    definition = parsed(read_text(file), file)
    for name, kind in _FIELDS.items():
        if not isinstance(definition.get(name), kind):
            raise ProblemError(f"{file}: has no `{name}`; give the JSON file of a definition")
    return definition


def workloads_of(file: Path) -> tuple[str, list[Json]]:
    """The definition's name, and its workloads in the order of their file."""
    name = read_definition(file)["name"]
    places = [file.with_name("workload.jsonl"), file.with_suffix(".jsonl")]
    for folder in file.parents:
        if folder.name == "definitions":
            below = file.relative_to(folder).with_suffix(".jsonl")
            places.insert(0, folder.with_name("workloads") / below)
    place = next(filter(Path.is_file, places), None)
    if place is None:
        raise ProblemError(f"{file}: its workloads were not found; put them in {places[0]}")
    lines = enumerate(read_text(place, _MOST_WORKLOAD_BYTES).split("\n"), 1)
    rows = [parsed(line, place, number) for number, line in lines if line.strip()]
    if not rows:
        raise ProblemError(f"{place}: is empty; add a line for each workload")
    # FlashInfer-Bench wraps each in a trace.
    return name, [row.get("workload", row) | {"is_traced": "workload" in row} for row in rows]


def source_of(spec: Json) -> Source:
    """`spec` may have the `ranges`, `products` and `band` that `bands` gives it."""
    file, workload = Path(spec["file"]), spec["workload"]
    definition = read_definition(file)
    try:
        axes, given = definition["axes"], workload["inputs"]
        sizes = {
            name: axis["value"] if axis["type"] == "const" else workload["axes"][name]
            for name, axis in axes.items()
            if axis["type"] != "expr"
        }
        formulas = {name: axis["expression"] for name, axis in axes.items() if name not in sizes}
        inputs = {
            name: (tensor["shape"], tensor["dtype"], _origin(file, given.get(name)))
            for name, tensor in definition["inputs"].items()
        }
        outputs = {name: tensor["dtype"] for name, tensor in definition["outputs"].items()}
    except (KeyError, TypeError) as error:
        raise ProblemError(f"{file}: it or its workload lacks {error}; add that") from None
    text = with_model(
        definition["reference"],
        "definition",
        sizes=sizes,
        formulas=formulas,
        inputs=inputs,
        outputs=outputs,
        maker=definition.get("custom_inputs_entrypoint"),
    )
    if "ranges" in spec:
        own = {name: sizes.get(name) or given[name]["value"] for name in spec["ranges"]}
        text += _varying(spec, own)
    return Source(f"{file} (reference)", text, file, band=spec.get("band"), sizes=spec.get("sizes"))


def _varying(spec: Json, own: Json) -> str:
    """The globals that definition.py.in takes in place of the workload's numbers."""
    if not all(map(str.isidentifier, own)):
        raise ProblemError(f"{spec['file']}: the name of an axis is no identifier")
    ranges = (
        f"'varying_{name}': {repr(range(*values)) if values else 'float'}"
        for name, values in spec["ranges"].items()
    )
    lines = [f"varying_{name} = {value!r}" for name, value in own.items()]
    lines += [f"size_ranges = {{{', '.join(ranges)}}}", f"size_products = {spec['products']}"]
    return "\n\n" + "\n".join(lines) + "\n"


def _origin(file: Path, given: Json | None) -> Json:
    """Where an input comes from. A file's path is made relative to the definition."""
    if given is None or given["type"] != "safetensors":
        return given or {"type": "random"}
    for height, folder in enumerate(file.parents):
        if (folder / given["path"]).is_file():
            return given | {"path": str(Path(*[".."] * height, given["path"]))}
    raise ProblemError(f"{file}: {given['path']} is in no folder above it; download that file too")
