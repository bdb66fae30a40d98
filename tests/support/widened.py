"""A problem's own code in float64, with its casts left out: a witness that needs no trace."""

from unittest import mock

import torch

from sce_torch.problem_modes import Override

_NARROW_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_NARROWING_METHODS = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16)


class _Widen(Override):
    def call(self, func, args, kwargs):
        def widen(value):
            narrow = isinstance(value, torch.dtype) and value in _NARROW_FLOATS
            return torch.float64 if narrow else value

        if func in _NARROWING_METHODS:
            return args[0].double()
        return func(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})


def call_in_float64(instance, tensors):
    wide = [tensor.double() if tensor.is_floating_point() else tensor for tensor in tensors]
    if all(a.dtype == b.dtype for a, b in zip(wide, tensors, strict=True)):
        return instance.call(tensors)
    instance.effects  # noqa: B018 - found first, in the problem's own types.
    with mock.patch.object(instance.problem.scope, "default_dtype", torch.float64), _Widen():
        return instance.call(wide)
