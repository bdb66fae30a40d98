"""Joins the exports of a file's workloads into a solution in its benchmark's own form."""

import json
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from sce_torch import problem
from sce_torch.benchmarks.definition import read_definition
from sce_torch.benchmarks.model import with_model
from sce_torch.helper import serve


def _key(spec: str) -> str:
    """As solution.py.in finds it from a call's arguments."""
    leaves = pytree.tree_leaves(problem.load(spec).blank().arguments)
    plain = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor | int | float)]
    return repr([tuple(getattr(leaf, "shape", [leaf])) for leaf in plain])


def files_of(request: dict[str, Any]) -> dict[str, str]:
    """`modules` are the specs and the texts of `modelnew` exports."""
    texts = {_key(spec): text for spec, text in request["modules"]}
    first = json.loads(request["modules"][0][0])
    heading = "# Kernels that sce made, one set for each workload."
    if "arguments" in first["workload"]:
        module = with_model(heading, "solution", texts=texts)
        return {"submission.py": module + "\n\ncustom_kernel = run\n"}
    name = read_definition(Path(first["file"]))["name"]
    spec = {"entry_point": "main.py::run", "destination_passing_style": False}
    if first["workload"]["is_traced"]:
        spec |= {"language": "python", "target_hardware": [request["device"].replace(" ", "_")]}
    else:
        spec |= {"languages": ["pytorch"], "target_hardware": ["LOCAL"]}
    solution = {"name": f"sce_{name}", "definition": name, "author": "sce", "spec": spec}
    module = with_model(heading, "solution", texts=texts)
    solution["sources"] = [{"path": "main.py", "content": module}]
    return {"solution.json": json.dumps(solution, indent=2) + "\n"}


if __name__ == "__main__":
    serve(files_of)
