"""Faster PyTorch modules, through the sce program. See docs/python.md."""

from sce.dynamo import backend
from sce.errors import SceError
from sce.module import optimize, report

__all__ = ["SceError", "backend", "optimize", "report"]
