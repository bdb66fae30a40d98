"""The random numbers that forward() may draw. PyTorch draws them in every call, in their order."""

from collections.abc import Callable
from typing import Any

import torch

_FACTORIES = {"rand", "randn", "randint"}


def is_draw(operator: Any) -> bool:
    """Whether it fills a new tensor from the device's own generator."""
    schema = getattr(operator, "_schema", None)
    if schema is None or any(each.name in ("generator", "out") for each in schema.arguments):
        return False
    return schema.name.removeprefix("aten::") in _FACTORIES


def _without_its_model(like: Callable[..., Any], factory: Callable[..., Any]) -> Any:
    """Another order of dimensions would put the same numbers in other places."""

    def draw(tensor: torch.Tensor, **named: Any) -> Any:
        if not tensor.is_contiguous() or "memory_format" in named:
            return like(tensor, **named)
        return factory(tensor.shape, **{"dtype": tensor.dtype, "device": tensor.device} | named)

    return draw


DRAWS_ALIKE: dict[Any, Callable[..., Any]] = {
    torch.rand_like: _without_its_model(torch.rand_like, torch.rand),
    torch.randn_like: _without_its_model(torch.randn_like, torch.randn),
}
