"""Cross entropy with class labels, alone or fused with the projection that makes its logits."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sce_torch.problem_fakes import widened

_NONE, _MEAN = 0, 1  # ATen's numbers for `reduction`.
# A piece has at least a row for each column of the input. With fewer, its logits would be smaller
# than the weights' gradient, and adding to that would cost more than it saves.
_MOST_PIECES = 8


@dataclass(frozen=True)
class Projection:
    """The arguments of F.linear."""

    input: Tensor
    weight: Tensor
    bias: Tensor | None = None

    @property
    def pieces(self) -> int:
        width = self.input.shape[-1]
        return min(self.input.numel() // width // width, _MOST_PIECES)

    def is_worth_fusing(self, reduction: int) -> bool:
        classes, width = self.weight.shape[0], self.weight.shape[-1]
        return reduction != _NONE and self.pieces > 1 and classes >= 4 * width


def _losses(logits: Tensor, labels: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's, and the logarithm of its sum of exponentials."""
    log_total = widened(logits).logsumexp(1, keepdim=True)
    return torch.where(counted, log_total - logits.gather(1, labels), 0), log_total


def _slopes(logits: Tensor, labels: Tensor, counted: Tensor, log_total: Tensor) -> Tensor:
    is_label = torch.arange(logits.shape[1], device=logits.device) == labels
    chances = (widened(logits) - log_total).exp()
    return torch.where(counted, torch.where(is_label, chances - 1, chances), 0)


def _columns(target: Tensor, ignored: int) -> tuple[Tensor, Tensor]:
    """The labels, all of them classes, and whether each counts."""
    counted = target != ignored
    return torch.where(counted, target.long(), 0)[:, None], counted[:, None]


class _OfLogits(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
        losses, log_total = _losses(logits, labels, counted)
        context.save_for_backward(logits, labels, counted, log_total)
        return losses

    @staticmethod
    def backward(context: Any, incoming: Tensor) -> Any:
        logits, _, counted, _ = context.saved_tensors
        slopes = _slopes(*context.saved_tensors) * torch.where(counted, incoming, 0)
        return slopes.to(logits.dtype), None, None


class _OfProjection(torch.autograd.Function):
    """The sum of the losses. The gradients are made while each piece's logits are there, and the
    backward pass only scales them."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        counted: Tensor,
        pieces: int,
    ) -> Tensor:
        losses, of_rows = [], []
        # In float16 the sums could overflow before they are divided.
        kept = torch.float32 if x.dtype == torch.float16 else x.dtype
        of_weight: Any = None
        of_bias: Any = 0
        for rows, *own in zip(*(each.chunk(pieces) for each in (x, labels, counted)), strict=True):
            logits = F.linear(rows, weight, bias)
            loss, log_total = _losses(logits, *own)
            slopes = _slopes(logits, own[0], own[1], log_total).to(x.dtype)
            losses.append(loss)
            of_rows.append(slopes @ weight)
            part = (slopes.T @ rows).to(kept)
            of_weight = part if of_weight is None else of_weight + part
            of_bias = widened(slopes).sum(0) + of_bias
        context.save_for_backward(torch.cat(of_rows), of_weight, of_bias)
        context.dtype = x.dtype
        return torch.cat(losses).sum()

    @staticmethod
    def backward(context: Any, incoming: Tensor) -> Any:
        pairs = zip(context.saved_tensors, context.needs_input_grad, strict=False)
        scaled = [
            (widened(each) * incoming).to(context.dtype) if needed else None
            for each, needed in pairs
        ]
        return *scaled, None, None, None


def _reduced(total: Tensor, counted: Tensor, reduction: int) -> Tensor:
    return total / counted.sum() if reduction == _MEAN else total


def of_logits(logits: Tensor, target: Tensor, reduction: int, ignored: int) -> Tensor:
    labels, counted = _columns(target, ignored)
    losses = _OfLogits.apply(logits, labels, counted)
    result = losses[:, 0] if reduction == _NONE else _reduced(losses.sum(), counted, reduction)
    return result.to(logits.dtype)


def of_projection(projection: Projection, target: Tensor, reduction: int, ignored: int) -> Tensor:
    labels, counted = _columns(target, ignored)
    rows, weights = projection.input.flatten(0, -2), (projection.weight, projection.bias)
    total = _OfProjection.apply(rows, *weights, labels, counted, projection.pieces)
    return _reduced(total, counted, reduction)
