"""Turns a problem's spec into the text of a file in KernelBench's format, without PyTorch.

A spec is `{"file": PATH}` or `{"suite": NAME, "id": N, "shape": "full" | "small"}`. The file of a
benchmark, whose problems are defined with dropout off, has `"without_dropout": true`. A file
that holds many sizes has the `"workload"` that sce_torch.benchmarks lists. One with size_ranges
may have a `"band"`, and `"sizes"` by name. For training, `"pass"` is "forward" or "backward",
and `"recomputes"` is as in `Training`.
"""

import json
import re
from pathlib import Path
from typing import Any

from sce_torch import catalogue
from sce_torch.benchmarks import definition, gpu_mode, leetgpu
from sce_torch.problem_text import ProblemError, Source, Training, read_text

Spec = dict[str, Any]

_COPY_MARK = "# sce runs this file beside "


def read_source(spec: Spec | str) -> Source:
    """Takes a spec or its JSON. Raises ProblemError."""
    fields: Spec = json.loads(spec) if isinstance(spec, str) else spec
    if "workload" in fields:
        if "arguments" in fields["workload"]:
            return gpu_mode.source_of(Path(fields["file"]), fields["workload"])
        return definition.source_of(fields)
    if "file" in fields:
        path, without_dropout = Path(fields["file"]), fields.get("without_dropout", False)
        text = read_text(path)
        if leetgpu.is_challenge(text):
            return leetgpu.source_of(path, text)
        originals = re.findall(rf'^{_COPY_MARK}(".*")$', text, re.M)
        file = Path(json.loads(originals[-1])) if originals else path.absolute()
        if "pass" in fields:
            text += f"\n# The {fields['pass']} pass{', recomputing' * fields['recomputes']}.\n"
            training = Training(fields["pass"] == "backward", fields["recomputes"])
            return Source(fields["file"], text, file, training=training)
        band, sizes = fields.get("band"), fields.get("sizes")
        return Source(fields["file"], text, file, without_dropout, band=band, sizes=sizes)
    origin = f"{fields['suite']} problem {fields['id']}"
    entry = catalogue.entries(fields["suite"]).get(fields["id"])
    if entry is None:
        raise ProblemError(f"{origin} is not in the catalogue; pass a checkout with --suite-dir")
    return Source(origin, entry.source(fields.get("shape", "full")))


def marked_as_copy(text: str, original: str) -> str:
    """For a problem that is made from the file `original` and written elsewhere.

    If it reads or imports what lies beside that file, a last line says where that is.
    """
    path = Path(original).absolute()
    imported = re.findall(r"^\s*(?:from|import)\s+([\w, ]+)", text, re.M)
    names = re.findall(r"\w+", " ".join(imported))
    beside = (path.with_name(name + ending) for name in names for ending in ("", ".py"))
    if _COPY_MARK in text or not ("__file__" in text or any(each.exists() for each in beside)):
        return text
    return f"{text}\n{_COPY_MARK}{json.dumps(str(path))}\n"
