"""Ties a backward pass to autograd on the untouched model, in float64.

The pass and its reference come from one trace, in which some layers have forms of sce's own.
"""

import math
from contextlib import nullcontext
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from sce_judge import precision
from sce_judge.arithmetic import grouped_product
from sce_judge.bench import Bench
from sce_judge.verdict import Verdict, reject
from sce_runtime.dropout import SceSeededDropout
from sce_runtime.training import sce_shaped
from sce_torch import problem_modes
from sce_torch.problem_effects import tensors_in
from sce_torch.training.step import Pass

Tensors = list[torch.Tensor]

# Where a value is nearly at a ReLU's knee or a pool's tie, rounding decides a whole term. That
# happens to PyTorch too, but not always in the same draw.
_DRAWS = 3
# A gradient that cancels, as that of a bias before a batch norm does, is all rounding error.
_CANCELLED_FACTOR = 32


class _InFloat64(TorchDispatchMode):
    """Also where the model asks for a type."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widened(dtype: torch.dtype) -> torch.dtype:
            return torch.float64 if dtype.is_floating_point else dtype

        args, kwargs = pytree.tree_map_only(torch.dtype, widened, (args, kwargs or {}))
        is_grouped = func is torch.ops.aten._grouped_mm.default
        results = (grouped_product if is_grouped else func)(*args, **kwargs)
        is_new = not (func.is_view or func._schema.is_mutable) or "lift_fresh" in func.__name__
        return pytree.tree_map_only(torch.Tensor, _double, results) if is_new else results


def _double(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def check(bench: Bench, verdict: Verdict) -> set[int]:
    """Gives the outputs that it proves, which are none in another problem. Raises Rejected."""
    problem = bench.task.training
    if not (problem and problem.is_backward):
        return set()
    missed: dict[int, str] = dict.fromkeys(range(len(bench.outputs)), "")
    for _ in range(_DRAWS):
        try:
            errors = _misses(bench, problem)
        except torch.OutOfMemoryError:
            verdict.notes.append("autograd in float64 did not fit, so only the pass was checked")
            return set()
        missed = {number: errors[number] for number in missed if number in errors}
        if not missed:
            verdict.add(Verdict(draws=["autograd"]))
            return set(range(len(bench.outputs)))
    number, error = next(iter(missed.items()))
    raise reject("wrong_result", f"against autograd, {bench.task.output_names[number]} {error}")


def _misses(bench: Bench, problem: Pass) -> dict[int, str]:
    task, device, seed = bench.task, bench.device.torch_device, bench.session.new_seed()
    torch.manual_seed(seed)
    with bench.session.phase("draw"), task.tf32.applied():
        tensors = problem.with_seeds(problem.step.draw(device).tensors)
        bench.load(problem.inputs_for(tensors), seed)
    bench.poison()
    bench.call()
    bench.check_memory()
    incoming = bench.inputs[len(problem.passes.plan["saved"]) :]
    with bench.session.phase("autograd"), task.tf32.applied():
        own = _autograd(problem, tensors, incoming, nullcontext())
        exact = _autograd(problem, [*map(_double, tensors)], incoming, _InFloat64())
    misses = {}
    for number, (_, form) in enumerate(problem.passes.plan["gradients"]):
        got, size = sce_shaped(bench.outputs[number], form), _norm(exact[number])
        error, own_error = (_norm(each - exact[number]) for each in (got, own[number]))
        factor = _CANCELLED_FACTOR if own_error > size else precision.OWN_ERROR_FACTOR
        rounding = torch.finfo(got.dtype).eps / 2
        limit = max(max(task.limit(got.dtype), rounding) * size, factor * own_error)
        if not error <= limit:
            misses[number] = f"is off by {error:.3g} in the L2 norm, and may be by {limit:.3g}"
    return misses


def _norm(tensor: torch.Tensor) -> float:
    return math.sqrt(tensor.square().sum().item())


def _autograd(problem: Pass, tensors: Tensors, incoming: Tensors, arithmetic: Any) -> Tensors:
    plan = problem.passes.plan
    instance, held = problem.step.learning(tensors[: plan["slots"]])
    with instance.problem.scope.active(), torch.enable_grad(), arithmetic:
        with problem_modes.on_device(tensors[0].device), SceSeededDropout(tensors[-1]):
            results = tensors_in(instance.model(*instance.arguments))
        pairs = zip(plan["differentiable"], incoming, strict=True)
        given = [sce_shaped(each, plan["results"][i]).to(results[i].dtype) for i, each in pairs]
        ends = [results[i] for i in plan["differentiable"]]
        return [*torch.autograd.grad(ends, [held[slot] for slot, _ in plan["gradients"]], given)]
