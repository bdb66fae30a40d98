"""Solutions in the forms of SOL-ExecBench, FlashInfer-Bench and GPU MODE."""

from pathlib import PurePosixPath
from typing import Any

from sce_judge.task import Task
from sce_torch.benchmarks.definition import parsed
from sce_torch.problem_text import ProblemError

Json = dict[str, Any]

_ENTRY = "custom_kernel"


def bind(task: Task, path: str, text: str) -> Json | None:
    """For Solution in sce_judge.host.loaders. None for a file of another form."""
    if path.lower().endswith(".json"):
        return _of_definition(path, parsed(text, path))
    if f"def {_ENTRY}(" not in text and f"\n{_ENTRY} =" not in text:
        return None
    if not hasattr(task.problem.module, "ref_kernel"):
        return None
    # A task passes a tensor for the result, which its reference need not use.
    spare = [slot for slot, node in enumerate(task.trace.inputs) if not node.users]
    spare = [slot for slot in spare if slot not in task.template.effects.mutated]
    solution = {"files": {"submission.py": text}, "file": "submission.py", "function": _ENTRY}
    return solution | {"kind": "solution", "writes": False, "spare": spare}


def _of_definition(path: str, solution: Json) -> Json:
    try:
        spec = solution["spec"]
        file, function = spec["entry_point"].split("::")
        files = {source["path"]: source["content"] for source in solution["sources"]}
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ProblemError(
            f"{path}: a solution needs `sources`, and a `spec` with an entry_point FILE::FUNCTION"
        ) from None
    for name in map(PurePosixPath, files):
        if name.is_absolute() or ".." in name.parts:
            raise ProblemError(f"{path}: the source {name} lies outside it; give a relative path")
    if file not in files:
        raise ProblemError(f"{path}: its entry point's file {file} is not among its sources")
    is_python = file.endswith(".py")
    # SOL-ExecBench lists `languages`, and binds C++ through PyTorch unless it says otherwise.
    if not is_python and (spec.get("binding") or "languages" in spec and "torch") != "torch":
        raise ProblemError(f"{path}: sce builds C++ only with the binding `torch`; use that")
    options = spec.get("compile_options") or {}
    return {
        "kind": "solution" if is_python else "solution_extension",
        "files": files,
        "file": file,
        "function": function,
        "writes": spec.get("destination_passing_style", True),
        "spare": [],
        "options": {name: options.get(name, []) for name in ("cflags", "cuda_cflags", "ld_flags")},
    }
