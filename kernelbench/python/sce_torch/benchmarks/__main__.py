"""Lists the workloads of a definition or a task, for kernelbench/workloads.h."""

from pathlib import Path
from typing import Any

from sce_torch.benchmarks import definition, gpu_mode
from sce_torch.helper import serve


def listing(request: dict[str, Any]) -> list[dict[str, Any]]:
    file = Path(request["file"])
    if "task" in request:
        name, workloads = file.parent.name, gpu_mode.workloads_of(file, request["task"])
    else:
        name, workloads = definition.workloads_of(file)
    return [{"name": name, "spec": {"file": str(file), "workload": each}} for each in workloads]


serve(listing)
