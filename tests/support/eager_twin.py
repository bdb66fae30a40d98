"""Compares a module with eager PyTorch: values, strides, aliases, arguments and state."""

import copy
import warnings

import torch
from torch.utils import _pytree as pytree

from sce_torch.problem_instance import state_of


def _tensors(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _form(tensors):
    """Their strides, and which of them are the same object or share memory."""
    storages = [tensor.untyped_storage() for tensor in tensors]
    return [
        (
            [step for size, step in zip(t.shape, t.stride(), strict=True) if size > 1],
            [other is t for other in tensors],
            [other is t.untyped_storage() for other in storages],
        )
        for t in tensors
    ]


def _is_fp8(tensor):
    return tensor.is_floating_point() and tensor.element_size() == 1


def _held(model):
    return [tensor for _, tensor in state_of(model)]


def assert_like_eager(fast, eager, draw_arguments, calls=3, **tolerances):
    """Both start with equal state. `fast` must run kernels: falling back to PyTorch fails."""
    for call in range(calls):
        arguments = draw_arguments()
        sides = []
        for model, given in ((fast, copy.deepcopy(arguments)), (eager, arguments)):
            before = _held(model)
            with torch.no_grad(), warnings.catch_warnings():
                warnings.filterwarnings("error", "PyTorch runs")
                result = model(*given)
            tensors = _tensors(result) + _tensors(given) + _held(model) + before
            sides.append((str(pytree.tree_structure(result)), _form(tensors), tensors))
        (*got_form, got), (*wanted_form, wanted) = sides
        assert got_form == wanted_form, f"in call {call}"
        assert [t.dtype for t in got] == [t.dtype for t in wanted]
        got, wanted = ([t.float() if _is_fp8(t) else t for t in side] for side in (got, wanted))
        torch.testing.assert_close(got, wanted, equal_nan=True, **tolerances)
