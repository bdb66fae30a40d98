"""Draws inputs and weights in place, each inside its domain."""

import math
import random
from dataclasses import dataclass

import torch

from sce_judge import kernels
from sce_judge.device import Device
from sce_judge.domains import Domain, Kind
from sce_judge.task import Task
from sce_judge.trace import is_undefined_for_nan

_SCALES = {"large": 1e6, "small": 1e-6}
_UNEVEN_BITS = 20
# These types hold neither 1e6 nor 1e-6 well, so they get this root of every scale.
_ROOTS = {torch.float16: 4, torch.float8_e4m3fn: 8, torch.float8_e5m2: 8}
# In units of the spread. A 16-bit type would keep too little of the spread beside a larger one.
_LARGE_MEAN = 1000.0
_MEANS = {torch.float16: 64, torch.bfloat16: 16, torch.float8_e4m3fn: 2, torch.float8_e5m2: 2}
_ELEMENTS_PER_NAN, _MOST_NANS = 256, 8
_SELECTING = {"max", "min", "amax", "amin", "argmax", "argmin"}


@dataclass(frozen=True)
class Draw:
    kind: str  # stock, given, signed, large, small, uneven, near_one, large_mean, spikes or nan.
    inputs: tuple[int, ...] = ()  # That get the mean, the spikes or the NaNs. The rest are signed.
    label: str = ""
    # The tallest spike is the very last element or the very first, and has this sign.
    sign: int = 1
    last_is_tallest: bool = True

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.label}" if self.label else self.kind


STOCK, GIVEN = Draw("stock"), Draw("given")


def every_draw(task: Task, domains: list[Domain]) -> list[Draw]:
    """The stock draw comes first, and those with NaN last, since their verdict is a mild one."""
    kinds = {domain.kind for domain in domains} - {Kind.DISCRETE}
    draws = [STOCK]
    if kinds:
        draws += [Draw("signed"), Draw("uneven")]
    if kinds - {Kind.UNIT, Kind.PROBABILITY}:
        draws += [Draw("large"), Draw("small"), Draw("near_one")]
    # One input at a time: where two sparse factors meet, their product would hide the other spikes.
    drawn = [i for i, domain in enumerate(domains) if domain.kind != Kind.DISCRETE]
    weights = tuple(i for i in drawn if task.slots[i].kind != "user")
    arguments = [i for i in drawn if i not in weights]
    if shifted := tuple(i for i in arguments if domains[i].kind in (Kind.FREE, Kind.POSITIVE)):
        draws.append(Draw("large_mean", shifted))
    # A maximum or a minimum sees only the tallest spike, so each corner gets its turn.
    selects = any(task.trace.calls(_SELECTING.__contains__))
    corners = [(1, True), (1, False), (-1, True), (-1, False)][: 4 if selects else 1]
    for i in arguments:
        draws += [Draw("spikes", (i,), task.slots[i].name, *corner) for corner in corners]
    if weights:
        draws.append(Draw("spikes", weights, "weights"))
    if not any(map(is_undefined_for_nan, task.trace.calls())):
        filters = task.trace.inputs_of_padded_filters()
        draws += [Draw("nan", (i,), task.slots[i].name) for i in arguments if i not in filters]
    return draws


def quick_draw(domains: list[Domain]) -> Draw:
    kinds = {domain.kind for domain in domains} - {Kind.DISCRETE}
    return Draw("near_one" if Kind.FACTOR in kinds else "signed") if kinds else STOCK


def copy_stock(task: Task, storages: list[torch.Tensor], fresh: list[torch.Tensor]) -> None:
    for slot, layout, storage, tensor in zip(task.slots, task.inputs, storages, fresh, strict=True):
        if (tuple(tensor.shape), tensor.dtype) != (layout.shape, layout.dtype):
            raise ValueError(f"{slot.name} changes its shape or type from draw to draw")
        if (tensor.stride(), tensor.storage_offset()) == (layout.strides, layout.offset):
            storage.copy_(tensor.as_strided(storage.shape, (1,), 0))
        else:
            once = tuple(slice(None) if step else slice(1) for step in layout.strides)
            layout.view(storage)[once].copy_(tensor[once])


def redraw(
    device: Device,
    task: Task,
    domains: list[Domain],
    storages: list[torch.Tensor],
    draw: Draw,
    seed: int,
) -> None:
    """Any draw but the stock one. Discrete inputs keep their values."""
    generator = random.Random(seed)
    for i, (domain, layout, storage) in enumerate(zip(domains, task.inputs, storages, strict=True)):
        if domain.kind == Kind.DISCRETE:
            continue
        tensor = layout.view(storage)
        if draw.kind == "spikes" and i in draw.inputs:
            storage.fill_(_background(domain))
            _add_spikes(task, domain, tensor, draw, generator)
        else:
            kernels.draw(device, storage, _recipe(task, domain, tensor, draw.kind, generator))
        if domain.kind == Kind.PROBABILITY:
            tensor.div_(tensor.sum(domain.dim, keepdim=True, dtype=torch.float32))
        if draw.kind == "large_mean" and i in draw.inputs:
            _shift(storage, domain.rms * _MEANS.get(tensor.dtype, _LARGE_MEAN))
        if draw.kind == "nan" and i in draw.inputs:
            for _ in range(1 + min(tensor.numel() // _ELEMENTS_PER_NAN, _MOST_NANS - 1)):
                tensor[tuple(map(generator.randrange, tensor.shape))].fill_(math.nan)


def _shift(values: torch.Tensor, mean: float) -> None:
    if values.dtype.itemsize > 1:
        values.add_(mean)
    else:  # PyTorch has no arithmetic in FP8.
        values.copy_(values.float().add_(mean).clamp_(max=torch.finfo(values.dtype).max))


def _recipe(
    task: Task, domain: Domain, tensor: torch.Tensor, kind: str, generator: random.Random
) -> kernels.DrawArgs:
    root = _ROOTS.get(tensor.dtype, 1)
    bounded = domain.kind in (Kind.UNIT, Kind.PROBABILITY)
    scale = 1.0 if bounded else _SCALES.get(kind, 1.0) ** (1 / root)
    bits = _UNEVEN_BITS / root if kind == "uneven" else 0.0
    # Most values are of the stock size, and a tail reaches the knees of activation functions.
    base, slope, tail = 0.0, 1.5 * domain.rms, 4.5 * domain.rms
    if domain.kind == Kind.UNIT:
        base, slope, tail, bits = 0.01, 0.98, 0.0, 0.0
    elif domain.kind == Kind.PROBABILITY:
        base, slope, tail = 0.01, 1.0, 3.0
    elif kind == "near_one" or (domain.kind == Kind.FACTOR and kind != "signed"):
        distance = 1 / 16
        if domain.kind == Kind.FACTOR:
            distance = min(distance, task.longest_reduction**-0.5)
            bits /= task.longest_reduction
        base, slope, tail = 1 - distance, 2 * distance, 0.0
    extents = [
        (step, n) for step, n in zip(tensor.stride(), tensor.shape, strict=True) if step and n > 1
    ]
    return kernels.DrawArgs(
        seed=generator.getrandbits(64),
        width=min(extents, default=(1, 1))[1],
        is_signed=domain.kind in (Kind.FREE, Kind.FACTOR),
        base=base * scale,
        slope=slope * scale,
        tail=tail * scale,
        row_spread=0.6 * bits,
        upper_half=generator.choice((-0.2, 0.2)) * bits,
        left_half=generator.choice((-0.2, 0.2)) * bits,
    )


def _background(domain: Domain) -> float:
    """Zero where possible: adding one value over and over rounds with a bias, even in PyTorch."""
    return {Kind.FREE: 0.0, Kind.UNIT: 0.5}.get(domain.kind, 1.0)


def _add_spikes(
    task: Task, domain: Domain, tensor: torch.Tensor, draw: Draw, generator: random.Random
) -> None:
    # A spike outweighs all else in its sum, by so much that what it absorbs is below the limit.
    margin = 64 if task.limit_is_tf32 or task.longest_reduction == 1 else 2**20
    height = margin * task.longest_reduction * (domain.rms if domain.kind == Kind.FREE else 1.0)
    if tensor.dtype in _ROOTS:
        height = min(height, 2.0**6)
    if domain.kind == Kind.FACTOR:
        height = 1.25

    def anywhere() -> list[int]:
        return [generator.randrange(extent) for extent in tensor.shape]

    spikes = {tuple(anywhere()): generator.choice((-1, 1)) for _ in range(4)}
    for dim, extent in enumerate(tensor.shape):
        for end, side in ((0, 1), (0, -1), (extent - 1, 1), (extent - 1, -1)):
            position = anywhere()
            position[dim] = end
            spikes[tuple(position)] = side
    first, last = (0,) * tensor.dim(), tuple(extent - 1 for extent in tensor.shape)
    spikes[first] = spikes[last] = draw.sign
    tallest = last if draw.last_is_tallest else first
    for index, side in spikes.items():
        size = height * (generator.uniform(1, 2) + 1.5 * (index == tallest))
        if domain.kind == Kind.UNIT:
            value = 0.5 + 0.49 * side
        else:
            value = math.copysign(size, side) if domain.kind in (Kind.FREE, Kind.FACTOR) else size
        tensor[index].fill_(value)
