"""Overrides of PyTorch's functions under which a problem's own code runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

_GENERATOR = torch.Generator
_DROPOUTS = {
    F.dropout,
    F.dropout1d,
    F.dropout2d,
    F.dropout3d,
    F.alpha_dropout,
    F.feature_alpha_dropout,
    torch.dropout,
    torch.alpha_dropout,
    torch.feature_dropout,
    torch.feature_alpha_dropout,
}


class Override(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(func, list(args), dict(kwargs or {}))

    def call(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class _Redirect(Override):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def call(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        if func in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0].to(self.device)
        if func is torch.Tensor.to and len(args) > 1 and isinstance(args[1], str | torch.device):
            args[1] = self.device
        if kwargs.get("device") is not None:
            kwargs["device"] = self.device
        return func(*args, **kwargs)


@contextmanager
def on_device(device: torch.device | str) -> Iterator[None]:
    """Makes every new tensor on `device`, even where the code names another."""
    with torch.device(device), _Redirect(torch.device(device)):
        yield


@contextmanager
def drawing_on(device: torch.device | str) -> Iterator[None]:
    """As `on_device`, and a generator that the code makes draws there too."""
    where = "cpu" if torch.device(device).type == "meta" else device

    class Generator(_GENERATOR):  # type: ignore[misc, valid-type]
        def __new__(cls, device: Any = None) -> Any:
            return _GENERATOR(where)

    with on_device(device), mock.patch.object(torch, "Generator", Generator):
        yield


class NoDropout(Override):
    """Switches functional dropout off. `found` says whether any call would have dropped."""

    def __init__(self, objection: Exception | None = None) -> None:
        """Such a call raises `objection`, if there is one."""
        super().__init__()
        self.found, self._objection = False, objection

    def call(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        if func in _DROPOUTS:
            named = dict(zip(("input", "p", "training"), args, strict=False)) | kwargs
            self._note(named["p"] > 0 and named.get("training", named.get("train")))
            return named["input"]
        if func is F.scaled_dot_product_attention:
            if len(args) > 4:
                self._note(args[4] > 0)
                args[4] = 0.0
            self._note(kwargs.pop("dropout_p", 0) > 0)
        return func(*args, **kwargs)

    def _note(self, drops: object) -> None:
        if drops and self._objection is not None:
            raise self._objection
        self.found |= bool(drops)


def disable_dropout_modules(model: torch.nn.Module) -> bool:
    """Returns whether any module would have dropped."""
    found = False
    for module in model.modules():
        if isinstance(module, torch.nn.modules.dropout._DropoutNd):
            found |= module.training and module.p > 0
            module.p = 0.0
        elif isinstance(module, torch.nn.MultiheadAttention | torch.nn.RNNBase):
            found |= module.training and module.dropout > 0
            module.dropout = 0.0
    return found
