"""A challenge.py of LeetGPU, at the size of its performance test."""

import re
from pathlib import Path

from sce_torch.benchmarks.model import with_model
from sce_torch.problem_text import ProblemError, Source


def is_challenge(text: str) -> bool:
    is_problem = re.search(r"^class Model\b", text, re.M)
    return bool(re.search(r"^class Challenge\(ChallengeBase\)", text, re.M)) and not is_problem


def source_of(file: Path, text: str) -> Source:
    roots = (up for up in file.absolute().parents if (up / "core/challenge_base.py").is_file())
    if (root := next(roots, None)) is None:
        raise ProblemError(f"{file}: needs core/challenge_base.py in a folder above it; add that")
    return Source(str(file), with_model(text, "leetgpu"), file.absolute(), import_folders=(root,))
