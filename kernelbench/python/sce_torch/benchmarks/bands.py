"""Turns what varies among a definition's workloads into ranges, and the workloads into bands."""

import itertools
import math
from pathlib import Path
from typing import Any

from sce_torch.benchmarks.definition import Json, read_definition
from sce_torch.problem_ranges import BAND_FACTOR
from sce_torch.problem_text import ProblemError


def bands_of(file: Path, workloads: list[Json]) -> list[Json]:
    """Their specs. Each is tuned at its middle workload. Raises ProblemError with why there are
    none."""
    ranges = _ranges_of(file, workloads)

    def product(workload: Json) -> int:
        return math.prod(workload["axes"][name] for name, values in ranges.items() if values)

    ordered = sorted(workloads, key=product)
    by_size = itertools.groupby(
        ordered, lambda each: math.ceil(math.log(product(each), BAND_FACTOR))
    )
    groups = [list(members) for _, members in by_size]
    products = [product(group[-1]) for group in groups]
    shared = {"file": str(file), "ranges": ranges, "products": products}
    specs = [
        shared | {"workload": group[len(group) // 2], "band": most}
        for group, most in zip(groups, products, strict=True)
    ]
    from sce_torch import export_graph, problem  # They load PyTorch.

    export_graph.export_graph(problem.load(specs[-1]))
    return specs


def _ranges_of(file: Path, workloads: list[Json]) -> dict[str, list[int] | None]:
    """The arguments of `range` for an axis, and None for a float."""
    if read_definition(file).get("constraints"):
        raise ProblemError(f"{file}: its constraints tie its axes to each other")
    ranges: dict[str, list[int] | None] = {}
    for name, values in _varying([each.get("axes", {}) for each in workloads]).items():
        if not all(type(value) is int and value > 0 for value in values):
            raise ProblemError(f"{file}: its axis {name} is not always a positive number")
        ranges[name] = [min(values), max(values) + 1, math.gcd(*values)]
    if not ranges:
        raise ProblemError(f"{file}: no axis varies")
    for name, origins in _varying([each.get("inputs", {}) for each in workloads]).items():
        if not all(isinstance((each or {}).get("value"), float) for each in origins):
            raise ProblemError(f"{file}: each workload has its own {name}")
        ranges[name] = None
    return ranges


def _varying(tables: list[Json]) -> dict[str, list[Any]]:
    columns = {name: [table.get(name) for table in tables] for name in tables[0]}
    return {name: each for name, each in columns.items() if each.count(each[0]) < len(each)}
