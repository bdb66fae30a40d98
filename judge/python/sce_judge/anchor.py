"""Ties a verdict to the problem's untouched module, run eagerly on its own inputs.

The kernel and the reference both come from traces, and a trace can lose what the module does. So
the module is called twice, and each time the candidate starts from the state that it had.
"""

import torch

from sce_judge import checks, precision
from sce_judge.bench import Bench
from sce_judge.noise import replaying
from sce_judge.verdict import Rejected, Verdict, reject
from sce_torch.problem_instance import Instance

_SLACK = 2  # The candidate and PyTorch may each be off by one limit.
_SAME_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def check_own_inputs(bench: Bench, by_region: set[int]) -> Verdict:
    """Raises Rejected, also where these inputs say nothing about some output.

    The outputs `by_region` are proven on such inputs already.
    """
    task, device, verdict = bench.task, bench.device.torch_device, Verdict()
    seed = bench.session.new_seed()
    with bench.session.phase("draw"):
        module = task.instantiate(device, seed)
    proven = by_region | _check_call(bench, module, seed, verdict, thoroughly=True)
    # Arguments that it writes to, such as a cache, are state, and go into the next call.
    if not any(slot < module.user_count for slot in module.effects.mutated):
        model = module.model
        del module
        with bench.session.phase("draw"):
            module = task.with_new_arguments(model, device)
    proven |= _check_call(bench, module, seed, verdict, thoroughly=False)
    unproven = {number for number, output in enumerate(bench.outputs) if output.numel()} - proven
    if unproven:
        raise reject(
            "undecided",
            f"on the problem's own inputs, rounding decides {task.output_names[min(unproven)]}, so "
            "PyTorch's result is no standard for it",
        )
    if not (verdict.draws or by_region) and any(output.numel() for output in bench.outputs):
        raise reject("undecided", "on the problem's own inputs, no result of PyTorch's is finite")
    return verdict


def _check_call(
    bench: Bench, module: Instance, seed: int, verdict: Verdict, thoroughly: bool
) -> set[int]:
    """The outputs that this call proves. Unless `thoroughly`, agreeing with PyTorch is enough."""
    bench.load(module.current(), seed)
    bench.poison()
    bench.call()
    bench.check_memory()
    # cuDNN's switch also rounds the matrix products of its recurrent layers.
    task = bench.task
    tf32 = task.tf32 if task.has_convolution else precision.Tf32(task.tf32.matmul, task.tf32.matmul)
    with bench.session.phase("anchor"), tf32.applied():
        with replaying(task.trace.noise):
            eager = module.forward(device=bench.device.torch_device)
        _require_traced_effects(bench, module, eager)
    proven = set()
    for number, result in enumerate(eager):
        direct = checks.compare_with_eager(bench, number, result, _SLACK)
        if direct.passed:
            proven.add(number)
            verdict.add(Verdict(draws=[bench.current.name] * direct.counts))
        if direct.passed and not thoroughly:
            continue
        finding = checks.check_output(bench, number, verdict)
        if not direct.passed:
            _require_faithful_trace(bench, number, result)
        if finding.counts or finding.is_absolutely_close(bench.task.limit(result.dtype)):
            proven.add(number)
            verdict.add(Verdict(draws=[bench.current.name]))
    return proven


def _require_traced_effects(bench: Bench, module: Instance, eager: list[torch.Tensor]) -> None:
    task = bench.task
    forms = [[(t.shape, t.dtype) for t in tensors] for tensors in (eager, bench.outputs)]
    if forms[0] != forms[1]:
        raise _unlike_its_trace("it returns other shapes or types")
    for slot, (now, before) in enumerate(zip(module.current(), bench.inputs, strict=True)):
        bits = _SAME_BITS[before.element_size()]
        if slot not in module.effects.mutated and not torch.equal(
            now.view(bits), before.view(bits)
        ):
            raise _unlike_its_trace(f"it changes {task.slots[slot].name}")


def _require_faithful_trace(bench: Bench, output: int, eager: torch.Tensor) -> None:
    """Or else a mistake of the reference's would pass for PyTorch's error, and widen the limit."""
    with bench.session.phase("anchor"):
        own = bench.expected.traced[output]
    limit = precision.OWN_ERROR_FACTOR * bench.task.limit(eager.dtype)
    finding = checks.judge_fully(bench, bench.expected, output, eager, own, limit)
    # Single elements may differ, since PyTorch's fused operators round in their own way.
    if finding.reason in ("wrong_result", "non_finite"):
        totals = finding.totals
        raise _unlike_its_trace(
            f"element {int(totals.worst_index)} of {bench.task.output_names[output]} is "
            f"{totals.worst_got:.9g}, not {totals.worst_expected:.9g}"
        )


def _unlike_its_trace(difference: str) -> Rejected:
    return reject(
        "undecided",
        f"run eagerly, the model does not do what was traced: {difference}. Look for a branch on "
        "the device, or for state that forward() keeps outside the model",
    )
