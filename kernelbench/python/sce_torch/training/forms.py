"""The forms in which a model's layers are differentiated.

What PyTorch's own operators save differs from device to device, and is more than kernels need.
The judge compares the gradients with autograd's on the untouched model.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from sce_runtime.dropout import SceSeededDropout, sce_name_of
from sce_torch import problem_fakes
from sce_torch.problem_text import Refusal
from sce_torch.training import cross_entropy, operators

_SAME_ROWS = {"view", "reshape", "_unsafe_view", "flatten", "contiguous", "float", "to", "_to_copy"}


class _Standardize(torch.autograd.Function):
    """`gain` is None, or a factor that is constant along `dims`. Its gradient is then a sum that
    the input's needs anyway."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, gain: Tensor | None, dims: list[int], eps: float, centers: bool
    ) -> Any:
        if centers:
            var, mean = torch.var_mean(x, dims, correction=0, keepdim=True)
        else:
            var = (x * x).mean(dims, keepdim=True)
            mean = var.new_zeros(())
        scale = torch.rsqrt(var + eps)
        result = (x - mean if centers else x) * scale
        context.save_for_backward(result, scale, gain)
        context.dims, context.centers = dims, centers
        context.mark_non_differentiable(mean, var)
        return _affine(result, gain, None), mean, var

    @staticmethod
    def backward(context: Any, incoming: Tensor, *_: Any) -> Any:
        result, scale, gain = context.saved_tensors
        share = scale.numel() / max(result.numel(), 1)
        of_gain = (incoming * result).sum(context.dims, keepdim=True)
        along = result * (of_gain * share)
        if context.centers:
            along = along + incoming.sum(context.dims, keepdim=True) * share
        of_x = _affine(scale, gain, None) * (incoming - along)
        return of_x, None if gain is None else of_gain, None, None, None


def _standardized(
    x: Tensor, dims: list[int], eps: float, centers: bool = True, gain: Tensor | None = None
) -> Any:
    return _Standardize.apply(problem_fakes.widened(x), gain, dims, eps, centers)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        result, log_total = operators.ATTENTION(*arguments)
        context.save_for_backward(*arguments[:4], result, log_total)
        context.settings = arguments[4:]
        return result

    @staticmethod
    def backward(context: Any, incoming: Tensor) -> Any:
        *operands, result, log_total = context.saved_tensors
        saved = (*operands, *context.settings, incoming, result, log_total)
        return *operators.ATTENTION_BACKWARD(*saved), None, None, None


class TrainingForms(SceSeededDropout):
    """With `fuses_losses`, the logits of a cross entropy are made a few rows at a time."""

    keeps = operators.KEEPS

    def __init__(self, seeds: Tensor, fuses_losses: bool) -> None:
        super().__init__(seeds)
        self.fused_logits: list[int] = []  # How many there would have been for each such loss.
        self._fuses_losses = fuses_losses
        # By the id of the first, which it keeps alive: logits, and what they are the product of.
        self._projections: dict[int, tuple[Tensor, cross_entropy.Projection]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        name = sce_name_of(func)
        if name == "linear" and self._fuses_losses:
            projection = cross_entropy.Projection(*args, **(kwargs or {}))
            self._projections[id(result)] = result, projection
        elif args and id(args[0]) in self._projections and isinstance(result, Tensor):
            logits = args[0]
            is_exact = torch.promote_types(logits.dtype, result.dtype) == result.dtype
            if name in _SAME_ROWS and is_exact and result.shape[-1:] == logits.shape[-1:]:
                self._projections[id(result)] = result, self._projections[id(logits)][1]
        return result

    def form_cross_entropy_loss(
        self,
        x: Tensor,
        target: Tensor,
        weight: Any = None,
        reduction: int = 1,
        ignore_index: int = -100,
        label_smoothing: float = 0.0,
    ) -> Tensor | None:
        if weight is not None or label_smoothing or target.is_floating_point() or x.dim() != 2:
            return None
        _, projection = self._projections.get(id(x), (None, None))
        if projection is None or x._version or not projection.is_worth_fusing(reduction):
            return cross_entropy.of_logits(x, target, reduction, ignore_index)
        self.fused_logits.append(x.numel())
        return cross_entropy.of_projection(projection, target, reduction, ignore_index).to(x.dtype)

    def form_scaled_dot_product_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor | None:
        """Any other form is two products and a softmax, with its weights in memory."""
        operands = (query, key, value)
        is_plain = all(each.dim() == 4 and len(each) == len(query) for each in operands)
        is_plain = is_plain and key.shape[1] == value.shape[1] <= query.shape[1]
        if dropout_p or not is_plain or (attn_mask is not None and attn_mask.requires_grad):
            return super().form_scaled_dot_product_attention(
                *operands, attn_mask, dropout_p, is_causal, scale
            )
        if attn_mask is not None:
            attn_mask = attn_mask[(None,) * (4 - attn_mask.dim())]
        scale = 1 / math.sqrt(query.shape[3]) if scale is None else scale
        return _Attention.apply(*operands, attn_mask, is_causal, scale)

    def form_layer_norm(
        self,
        input: Tensor,
        normalized_shape: Any,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
        *_: Any,
        **__: Any,
    ) -> Tensor:
        dims = [*range(-len(normalized_shape), 0)]
        return _affine(_standardized(input, dims, eps)[0], weight, bias).to(input.dtype)

    def form_rms_norm(
        self, input: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None
    ) -> Tensor:
        dims = [*range(-len(normalized_shape), 0)]
        eps = (
            torch.finfo(torch.promote_types(input.dtype, torch.float32)).eps if eps is None else eps
        )
        return _affine(_standardized(input, dims, eps, False)[0], weight, None).to(input.dtype)

    def form_group_norm(
        self,
        input: Tensor,
        num_groups: int,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
        *_: Any,
        **__: Any,
    ) -> Tensor:
        groups = input.unflatten(1, (num_groups, -1))
        result = _standardized(groups, [*range(2, groups.dim())], eps)[0].flatten(1, 2)
        by_channel = (
            None if t is None else t.view(-1, *[1] * (input.dim() - 2)) for t in (weight, bias)
        )
        return _affine(result, *by_channel).to(input.dtype)

    def form_batch_norm(self, x: Tensor, weight: Tensor | None, *rest: Any) -> Tensor:
        gain, uses_the_batch = None, rest[3]
        if weight is not None and uses_the_batch:
            gain, weight = weight.view(1, -1, *[1] * (x.dim() - 2)), None
        standardized = functools.partial(_standardized, gain=gain)
        return problem_fakes.normalize(x, [0, *range(2, x.dim())], standardized, weight, *rest[:6])

    def form_adaptive_avg_pool2d(self, input: Tensor, output_size: Any) -> Tensor | None:
        """PyTorch gives this mean other strides, and differentiates that with a scatter."""
        is_global = output_size in (1, (1, 1), [1, 1])
        return input.mean((-2, -1), keepdim=True) if is_global else None

    def form_adaptive_avg_pool1d(self, input: Tensor, output_size: Any) -> Tensor | None:
        return input.mean(-1, keepdim=True) if output_size in (1, (1,), [1]) else None

    def form_instance_norm(self, x: Tensor, *rest: Any) -> Tensor:
        return problem_fakes.normalize(x, [*range(2, x.dim())], _standardized, *rest[:7])

    def form_lstm(self, *_: Any) -> None:
        raise Refusal("recurrent layers have no backward kernels")

    form_gru = form_rnn_tanh = form_rnn_relu = form_lstm
