"""Lists the workloads of a definition or a task, and the bands of sizes of a definition or a
problem file, for kernelbench/workloads.h."""

from pathlib import Path
from typing import Any

from sce_torch.benchmarks import bands, definition, gpu_mode
from sce_torch.helper import serve
from sce_torch.problem_text import ProblemError


def _bands(file: Path) -> list[dict[str, Any]]:
    from sce_torch import problem  # It loads PyTorch.

    spec = {"file": str(file)}
    band = problem.load(spec).band
    return [spec | {"band": most} for most in band.ranges.products] if band else [spec]


def listing(request: dict[str, Any]) -> dict[str, Any]:
    """A definition's bands are not looked for if `last_wanted` is one of its workloads."""
    file = Path(request["file"])
    if file.suffix.lower() == ".py":
        return {"name": file.stem, "workloads": [], "bands": _bands(file)}
    if "task" in request:
        name, workloads = file.parent.name, gpu_mode.workloads_of(file, request["task"])
    else:
        name, workloads = definition.workloads_of(file)
    specs = [{"file": str(file), "workload": each} for each in workloads]
    listed = {"name": name, "workloads": specs, "bands": []}
    if "task" in request or len(specs) == 1 or 0 < request["last_wanted"] <= len(specs):
        return listed
    try:
        return listed | {"bands": bands.bands_of(file, workloads)}
    except ProblemError as error:
        return listed | {"why_no_bands": str(error)}


serve(listing)
