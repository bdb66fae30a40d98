"""The caller's own weights and inputs, which sce.optimize hands over in memory."""

import os

import torch

_VARIABLE, _NAME = "SCE_GIVEN_VALUES", "/memfd:sce-values"


def are_there() -> bool:
    """Not for a job on another machine, where the same path means something else."""
    return os.path.realpath(os.environ.get(_VARIABLE, "/")).startswith(_NAME)


def load() -> list[torch.Tensor]:
    """In the order of the problem's inputs."""
    return torch.load(os.environ[_VARIABLE], map_location="cpu", mmap=True, weights_only=True)
