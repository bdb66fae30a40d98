"""What an exported ModelNew does around its kernels."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch


def sce_outline(value: Any) -> Any:
    """`value` with an ellipsis for each tensor."""
    if isinstance(value, torch.Tensor):
        return ...
    if isinstance(value, list | tuple):
        return [sce_outline(item) for item in value]
    if isinstance(value, dict):
        return [[key, sce_outline(item)] for key, item in value.items()]
    return value


def sce_bind(function: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> list[Any]:
    """The values of all its parameters but `self`."""
    bound = inspect.signature(function).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return list(bound.arguments.values())[1:]


def sce_view(base: torch.Tensor, shape: Any, strides: Any, offset: int) -> torch.Tensor:
    return base.as_strided(shape, strides, base.storage_offset() + offset)


def sce_span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from its first through its last."""
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return last + 1 if all(shape) else 0


def sce_lay_out(parts: list[tuple[torch.Tensor, Any, Any, int]]) -> list[torch.Tensor]:
    """Copies dense tensors into one new storage, each to its shape, strides and offset."""
    values, _, strides, offset = parts[0]
    if len(parts) == 1 and offset == 0 and values.stride() == tuple(strides):
        return [values]
    storage = parts[0][0].new_empty(max(at + sce_span(n, step) for _, n, step, at in parts))
    for values, shape, strides, offset in parts:
        once = [size if step else min(size, 1) for size, step in zip(shape, strides, strict=True)]
        storage.as_strided(once, strides, offset).copy_(values.as_strided(once, values.stride()))
    return [storage.as_strided(*layout) for _, *layout in parts]


def sce_write(writes: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
    """Gives each target its value, with one launch for all of one type."""
    copies = [pair for pair in writes if pair[0] is not pair[1]]
    for dtype in {target.dtype for target, _ in copies}:
        alike = [pair for pair in copies if pair[0].dtype == dtype]
        torch._foreach_copy_([target for target, _ in alike], [value for _, value in alike])
    if len(copies) < len(writes):  # The kernels have written these in place.
        torch.autograd.graph.increment_version([target for target, _ in writes])


def sce_warn(reason: str) -> None:
    if not torch.compiler.is_compiling():
        warnings.warn(f"PyTorch runs this call, since {reason}", stacklevel=3)


_SCE_GLOBAL_HOOKS = [
    getattr(torch.nn.modules.module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]
_sce_is_tracing, _sce_is_compiling = torch._C._is_tracing, torch.compiler.is_dynamo_compiling


def sce_call(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
    """As Module.__call__, which takes a tenth of a short call's time to find nothing to do."""
    own = module.__dict__
    if (
        own["_forward_hooks"]
        or own["_forward_pre_hooks"]
        or own["_backward_hooks"]
        or own["_backward_pre_hooks"]
        or "_compiled_call_impl" in own
        or any(_SCE_GLOBAL_HOOKS)
        or (not _sce_is_compiling() and _sce_is_tracing())
    ):
        return torch.nn.Module.__call__(module, *args, **kwargs)
    return module.forward(*args, **kwargs)
