"""A task of GPU MODE: a task.yml that names its files and lists its cases."""

from pathlib import Path
from typing import Any

from sce_torch.benchmarks.model import with_model
from sce_torch.problem_text import ProblemError, Source, read_text

Json = dict[str, Any]


def workloads_of(file: Path, task: Json) -> list[Json]:
    """Its benchmarks, then its tests."""
    if "reference.py" not in task["sources"] or not task["cases"]:
        raise ProblemError(f"{file}: a task needs reference.py among its `files`, and `benchmarks`")
    if any("world_size" in case for case in task["cases"]):
        raise ProblemError(f"{file}: it is a task for several GPUs; see `sce workload`")
    sources = {name: path for name, path in task["sources"].items() if not path.startswith("@")}
    return [{"sources": sources, "arguments": case} for case in task["cases"]]


def source_of(file: Path, workload: Json) -> Source:
    paths = {name: (file.parent / path).resolve() for name, path in workload["sources"].items()}
    reference = paths["reference.py"]
    text = with_model(read_text(reference), "gpu_mode", arguments=workload["arguments"])
    folders = tuple(dict.fromkeys(path.parent for path in paths.values()))
    return Source(str(reference), text, reference, import_folders=folders)
