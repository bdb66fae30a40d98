"""Finds problems on which a speed-up says little."""

import torch

from sce_judge import draws
from sce_judge.bench import Bench
from sce_judge.domains import Kind
from sce_judge.expected import Expected

_SAMPLE_ELEMENTS = 1 << 20
_SAME_SHARE = 1e-6
_TINY, _ROUNDING_NOISE = 1e-4, 1e-11


def find_flags(bench: Bench) -> list[str]:
    """`ignores_input` if other inputs give the same outputs, and `tiny_output` if those on the
    stock inputs are so small that zeros pass an allclose."""
    template = bench.task.template
    bench.draw(draws.STOCK)
    state = [tensor.clone() for tensor in bench.inputs[template.user_count :]]
    first, peak, first_is_noise = _look(bench)
    if any(domain.kind == Kind.DISCRETE for domain in bench.domains):
        bench.draw(draws.STOCK)
    bench.draw(draws.quick_draw(bench.domains))
    for tensor, kept in zip(bench.inputs[template.user_count :], state, strict=True):
        tensor.copy_(kept)
    second, _, second_is_noise = _look(bench)
    same = bool((first - second).norm() <= _SAME_SHARE * first.norm())
    flags = {
        "ignores_input": same or (first_is_noise and second_is_noise),
        "tiny_output": peak < _TINY,
    }
    return [name for name, holds in flags.items() if holds and first.numel()]


def _look(bench: Bench) -> tuple[torch.Tensor, float, bool]:
    """A sample of forward()'s results, their peak, and whether they are only rounding errors."""
    task = bench.task
    expected = Expected(task, bench.inputs)
    results = expected.eager()[: len(task.template.effects.views) or None]
    samples, peak, exact_peak = [torch.zeros(0, device=bench.device.torch_device)], 0.0, 0.0
    for number, result in enumerate(results):
        if result.numel() == 0:
            continue
        step = result.numel() // _SAMPLE_ELEMENTS | 1
        samples.append(result.flatten()[::step].double().nan_to_num(0, 1e30, -1e30))
        own_peak = max(abs(float(result.amax())), abs(float(result.amin())))
        peak = max(own_peak, peak)
        if own_peak < _TINY:
            piece = expected.using(number, lambda pieces: next(pieces()).values)
            own_peak = float(piece.abs().max())
        exact_peak = max(own_peak, exact_peak)
    return torch.cat(samples), peak, exact_peak < _ROUNDING_NOISE
