"""The caller's own weights and inputs, which sce.optimize hands over in memory."""

import os

import torch

from sce_torch.problem import Problem

_VARIABLE, _NAME = "SCE_GIVEN_VALUES", "/memfd:sce-values"


def are_there(problem: Problem) -> bool:
    """Not at other sizes, nor on another machine, where the same path means something else."""
    return problem.is_as_written and os.path.realpath(os.environ.get(_VARIABLE, "/")).startswith(
        _NAME
    )


def load() -> list[torch.Tensor]:
    """In the order of the problem's inputs."""
    return torch.load(os.environ[_VARIABLE], map_location="cpu", mmap=True, weights_only=True)
