"""Shows that the judge rejects a kernel whose last tile is dropped."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch

from sce_judge import checks, draws, precision
from sce_judge.bench import Bench
from sce_judge.generated import Generated, is_launch
from sce_judge.kernels import Piece
from sce_judge.verdict import Rejected

_TILE_ELEMENTS = 128
# Fewer blocks may share the same work in another order. A difference above this is not rounding.
_ROUNDING = 2e-6


@dataclass
class InjectedFault:
    damage: str
    changed: bool = False
    rejected: bool = False
    reason: str = "accepted"


def inject_faults(bench: Bench, intact: Generated) -> list[InjectedFault]:
    """Raises Rejected if the intact kernel cannot run."""
    bench.admit(intact)
    damages: dict[str, Callable[[], None]] = {}
    faults: dict[str, InjectedFault] = {}
    for draw in draws.every_draw(bench.task, bench.domains):
        bench.draw(draw)
        bench.poison()
        step_ms = bench.call(time_steps=True).step_ms
        good = [output.clone() for output in bench.outputs]
        if not faults:
            damages = _damages(bench, intact, step_ms)
            faults = {name: InjectedFault(name) for name in damages}
        for name, fault in faults.items():
            if not fault.rejected:
                _try(bench, damages[name], good, fault)
        if all(fault.rejected for fault in faults.values()):
            break
    return list(faults.values())


def _damages(
    bench: Bench, intact: Generated, step_ms: list[float]
) -> dict[str, Callable[[], None]]:
    def run_without_last_block(fill: Callable[[], None]) -> None:
        fill()
        bench.call(candidate=_without_last_block(intact, step_ms))

    def zero_last_tile() -> None:
        bench.poison()
        bench.call()
        bench.outputs[0].view(-1)[-_TILE_ELEMENTS:].zero_()

    damages: dict[str, Callable[[], None]] = {}
    if any(map(is_launch, intact.steps)):
        damages["last_block_skipped"] = lambda: run_without_last_block(bench.poison)
        damages["last_block_skipped_unpoisoned"] = lambda: run_without_last_block(bench.clear)
    return damages | {"last_tile_zeroed": zero_last_tile}


def _without_last_block(intact: Generated, step_ms: list[float]) -> Generated:
    """Damages the longest launch, or, where nothing is timed, the last of the largest."""
    steps = copy.deepcopy(intact.steps)
    launches = {i: step["launch"] for i, step in enumerate(steps) if is_launch(step)}
    sizes = {i: int(launch["blocks"]) * launch["threads"] for i, launch in launches.items()}
    main = max(launches, key=lambda i: (step_ms[i], sizes[i], i))
    launch = launches[main]
    launch["blocks"] = int(launch["blocks"]) - launch["cluster_blocks"]
    if launch["blocks"] <= 0:
        del steps[main]
    return intact.with_steps(steps)


def _try(
    bench: Bench, damage: Callable[[], None], good: list[torch.Tensor], fault: InjectedFault
) -> None:
    try:
        damage()
        bench.check_memory()
        with bench.session.phase("compare"):
            pairs = zip(bench.outputs, good, strict=True)
            same = all(_same(bench, got, expected) for got, expected in pairs)
        if not same:
            fault.changed = True
            checks.check(bench)
    except Rejected as rejected:
        # One that faults or hangs gives no output, which is a change too.
        fault.changed, fault.rejected, fault.reason = True, True, rejected.verdict.reason
        if rejected.verdict.evidence is None:
            bench.restore()


def _same(bench: Bench, got: torch.Tensor, good: torch.Tensor) -> bool:
    limit = max(_ROUNDING, torch.finfo(got.dtype).eps) if got.is_floating_point() else 0.0
    return precision.check_plainly(bench.device, got, [Piece(good)], limit).passed
