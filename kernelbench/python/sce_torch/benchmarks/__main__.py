"""Lists the workloads of a definition or a task, or the bands of a problem file,
for kernelbench/workloads.h."""

from pathlib import Path
from typing import Any

from sce_torch.benchmarks import definition, gpu_mode
from sce_torch.helper import serve


def _bands(file: Path) -> list[dict[str, Any]]:
    from sce_torch import problem  # It loads PyTorch.

    spec = {"file": str(file)}
    band = problem.load(spec).band
    specs = [spec | {"band": most} for most in band.ranges.products] if band else [spec]
    return [{"name": file.stem, "spec": each} for each in specs]


def listing(request: dict[str, Any]) -> list[dict[str, Any]]:
    file = Path(request["file"])
    if file.suffix.lower() == ".py":
        return _bands(file)
    if "task" in request:
        name, workloads = file.parent.name, gpu_mode.workloads_of(file, request["task"])
    else:
        name, workloads = definition.workloads_of(file)
    return [{"name": name, "spec": {"file": str(file), "workload": each}} for each in workloads]


serve(listing)
