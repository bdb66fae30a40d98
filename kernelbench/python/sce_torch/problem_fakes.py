"""Runs a problem's code on tensors that hold no data, in a form that tracers can follow."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn.modules.batchnorm import _BatchNorm

from sce_torch import problem_modes
from sce_torch.problem_fused import SPELLED_OUT
from sce_torch.problem_text import Refusal

Tensors = list[torch.Tensor]

_BATCH_NORM_FORWARD = _BatchNorm.forward
_ATTENTION_FORWARD = torch.nn.MultiheadAttention.forward


@contextmanager
def faked(tensors: Sequence[torch.Tensor], shapes: ShapeEnv | None = None) -> Iterator[Tensors]:
    """Yields CPU tensors of the same layout that hold no data. `shapes` has their symbols.

    Inside, batch and instance norm update their running statistics by ordinary in-place operators.
    PyTorch's own kernels do it without declaring so, which no tracer can see.
    """
    layouts = [(t.shape, t.stride(), int(t.storage_offset()), t.dtype) for t in tensors]
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        FakeTensorMode(allow_non_fake_inputs=True, shape_env=shapes),
        enable_python_dispatcher() if shapes else nullcontext(),  # It has the rules for symbols.
        # oneDNN would hide recurrent layers inside operators that only a CPU has.
        torch.backends.mkldnn.flags(False, allow_tf32=None),
        _Traceable(),
        mock.patch.object(_BatchNorm, "forward", _cumulative_batch_norm),
        mock.patch.object(torch.nn.MultiheadAttention, "forward", _multihead_attention),
        mock.patch.object(torch, "batch_norm", _batch_norm),
        mock.patch.object(torch, "instance_norm", _instance_norm),
    ):
        yield [_empty(*layout) for layout in layouts]


class _Traceable(problem_modes.Override):
    """Spells the writes that tracers do not take, or do not see, as copies and views."""

    def call(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(kwargs.get("out"), torch.Tensor):
            return kwargs.pop("out").copy_(func(*args, **kwargs))
        if func == torch.Tensor.data.__get__:
            return args[0].view_as(args[0])
        if func == torch.Tensor.data.__set__:
            if (args[0].shape, args[0].dtype) != (args[1].shape, args[1].dtype):
                raise Refusal("it gives a tensor's `.data` another shape or type")
            func = torch.Tensor.copy_
        return SPELLED_OUT.get(func, func)(*args, **kwargs)


def _cumulative_batch_norm(layer: _BatchNorm, x: torch.Tensor) -> torch.Tensor:
    """With no momentum, PyTorch's own layer reads its count of batches into Python."""
    if layer.momentum is not None or not (layer.training and layer.track_running_stats):
        return _BATCH_NORM_FORWARD(layer, x)
    layer._check_input_dim(x)
    momentum = 1 / layer.num_batches_tracked.add_(1)
    state = (layer.weight, layer.bias, layer.running_mean, layer.running_var)
    return _batch_norm(x, *state, True, momentum, layer.eps)


def _multihead_attention(
    layer: Any, query: Any, key: Any, value: Any, *rest: Any, **named: Any
) -> Any:
    """Tracing keeps the layer off its fast path, whose result is row-major and not transposed."""
    result, weights = _ATTENTION_FORWARD(layer, query, key, value, *rest, **named)
    is_fast = layer.batch_first and not layer.training and query is key is value
    return result.contiguous() if is_fast else result, weights


def _empty(
    shape: Sequence[int], strides: Sequence[int], offset: int, dtype: torch.dtype
) -> torch.Tensor:
    if offset == 0:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    span = sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    storage = torch.empty(offset + span + 1, dtype=dtype, device="cpu")
    return storage.as_strided(shape, strides, offset)


def _batch_norm(x: torch.Tensor, *rest: Any) -> torch.Tensor:
    return normalize(x, [0, *range(2, x.dim())], _standardized, *rest[:7])


def _instance_norm(x: torch.Tensor, *rest: Any) -> torch.Tensor:
    return normalize(x, list(range(2, x.dim())), _standardized, *rest[:7])


def widened(x: torch.Tensor) -> torch.Tensor:
    """To float32 at least."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _standardized(x: torch.Tensor, dims: list[int], eps: float) -> Any:
    var, mean = torch.var_mean(x, dims, correction=0, keepdim=True)
    return (x - mean) * torch.rsqrt(var + eps), mean, var


def normalize(
    x: torch.Tensor,
    dims: list[int],
    standardized: Callable[[torch.Tensor, list[int], float], Any],
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    running_mean: torch.Tensor | None,
    running_var: torch.Tensor | None,
    use_input_statistics: bool,
    momentum: float | torch.Tensor,
    eps: float,
) -> torch.Tensor:
    """A batch or instance norm."""
    per_channel = [1, -1] + [1] * (x.dim() - 2)
    wide = widened(x)
    if use_input_statistics:
        result, mean, var = standardized(wide, dims, eps)
        count = math.prod(x.shape[dim] for dim in dims)
        unbias = count / torch.sym_max(count - 1, 1)
        for running, value, scale in ((running_mean, mean, 1.0), (running_var, var, unbias)):
            if running is not None:
                batch = value.flatten(1).mean(0)
                running.copy_(running * (1 - momentum) + batch * (momentum * scale))
    else:
        assert running_mean is not None and running_var is not None
        mean = running_mean.to(wide.dtype).view(per_channel)
        var = running_var.to(wide.dtype).view(per_channel)
        result = (wide - mean) * torch.rsqrt(var + eps)
    if weight is not None:
        result = result * weight.view(per_channel)
    if bias is not None:
        result = result + bias.view(per_channel)
    return result.to(x.dtype)
