"""`python -m sce_torch.export`: the program behind kernelbench/suite.h.

It reads one JSON request from standard input and writes JSON lines. `{"catalogue": SUITE}` gives
one line that lists the suite. `{"specs": [...], "cache": FOLDER, "jobs": N}` gives one line a spec,
in order, with `source`, `digest` and either `error`, or `graph` and `graph_digest`. PyTorch is
loaded only when a graph is missing from the cache.
"""

import hashlib
import json
import sys
from collections.abc import Iterator
from typing import Any

from sce_torch import catalogue
from sce_torch.export_cache import GraphCache
from sce_torch.helper import take_standard_output
from sce_torch.problem_source import Spec, read_source
from sce_torch.problem_text import ProblemError, Source

DEFAULT_TIMEOUT_S = 300.0


def export_specs(
    specs: list[Spec], cache: GraphCache, jobs: int, timeout_s: float = DEFAULT_TIMEOUT_S
) -> Iterator[dict[str, Any]]:
    lines: list[dict[str, Any]] = []
    missing: list[Source] = []
    for spec in specs:
        try:
            source = read_source(spec)
        except ProblemError as error:
            lines.append({"error": str(error)})
            continue
        digest = hashlib.sha256(source.text.encode()).hexdigest()
        lines.append({"source": source.text, "digest": digest})
        if "suite" in spec and (graph := cache.get(source.text)) is not None:
            lines[-1]["graph"] = graph
        else:
            missing.append(source)

    outcomes = _export_missing(missing, jobs, timeout_s)
    for spec, line in zip(specs, lines, strict=True):
        if "graph" not in line and "error" not in line:
            line.update(next(outcomes))
            if "suite" in spec and "graph" in line:
                cache.put(line["source"], line["graph"])
        if "graph" in line:
            line["graph_digest"] = cache.digest(line["graph"])
        yield line


def _export_missing(sources: list[Source], jobs: int, timeout_s: float) -> Iterator[dict[str, Any]]:
    from sce_torch.export_pool import export_all

    yield from export_all(sources, jobs, timeout_s)


def main() -> None:
    request = json.load(sys.stdin)
    with take_standard_output() as output:
        if "catalogue" in request:
            entries = catalogue.entries(request["catalogue"]).items()
            json.dump([{"id": i, "name": e.name, "family": e.family} for i, e in entries], output)
            return
        cache = GraphCache(request.get("cache"))
        for line in export_specs(request["specs"], cache, request.get("jobs", 1)):
            print(json.dumps(line), file=output, flush=True)


if __name__ == "__main__":
    main()
