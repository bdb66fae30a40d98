"""PyTorch's recurrent layers as a product over all steps, and one operator that is their loop.

Traced as they are, they would be unrolled, with a dozen operators for every step.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# Past these, a product on tensor cores for each step beats the loop, while the steps are few.
_MOST_WEIGHTS, _MOST_STEP_WORK, _MOST_UNROLLED = 1 << 20, 1 << 27, 2048
_MOST_UNITS = 4096
_TYPES = (torch.float32, torch.float16, torch.bfloat16)

_LIBRARY = torch.library.Library("sce", "FRAGMENT")
_LIBRARY.define(
    "recurrence(str cell, Tensor gates, Tensor weights, Tensor bias, Tensor initial) -> Tensor"
)


def _recurrence(cell: str, gates: Tensor, weights: Tensor, bias: Tensor, initial: Tensor) -> Tensor:
    """`gates` is (step, sequence, direction, gate and unit), `weights` (direction, gate and unit,
    unit), `bias` (direction, gate and unit), and `initial` (state, direction, sequence, unit).

    Gives the state at each (step, sequence, direction, unit). An LSTM's last cell is one more step.
    The second direction goes backwards.
    """

    def in_order(values: Tensor) -> Tensor:
        return torch.cat([values[:, :1], values[:, 1:].flip(0)], 1)

    state, kept, states = initial[0], initial[-1], []
    for given in in_order(gates.transpose(1, 2)):
        own = torch.baddbmm(bias[:, None], state, weights.mT)
        if cell == "lstm":
            enter, forget, fresh, show = (given + own).chunk(4, -1)
            kept = forget.sigmoid() * kept + enter.sigmoid() * fresh.tanh()
            state = show.sigmoid() * kept.tanh()
        elif cell == "gru":
            reset, update, _ = (given + own).sigmoid().chunk(3, -1)
            fresh = (given.chunk(3, -1)[2] + reset * own.chunk(3, -1)[2]).tanh()
            state = fresh + update * (state - fresh)
        else:
            state = (given + own).tanh() if cell == "rnn_tanh" else (given + own).relu()
        states.append(state)
    parts = [in_order(torch.stack(states)), *[kept[None]] * (cell == "lstm")]
    return torch.cat(parts).transpose(1, 2).contiguous()


def _shape(cell: str, gates: Tensor, weights: Tensor, bias: Tensor, initial: Tensor) -> Tensor:
    steps, *others, _ = gates.shape
    return gates.new_empty(steps + int(cell == "lstm"), *others, weights.shape[2])


_LIBRARY.impl("recurrence", _recurrence, "CompositeExplicitAutograd")
torch.library.register_fake("sce::recurrence", _shape, lib=_LIBRARY)


def _layers(cell: str, x: Tensor, first: Any, parameters: Any, *settings: Any) -> Any:
    states = list(first) if cell == "lstm" else [first]
    # The other form takes a packed sequence.
    if not isinstance(parameters, list | tuple) or not _is_worth_a_loop(
        x, states, parameters, *settings
    ):
        return getattr(torch, cell)(x, first, parameters, *settings)
    has_biases, layers, _, _, bidirectional, batch_first = settings
    directions, count = 1 + bidirectional, 4 if has_biases else 2
    finals: list[list[Tensor]] = [[] for _ in states]
    for layer in range(layers):
        own = range(layer * directions, (layer + 1) * directions)
        groups = [parameters[number * count : (number + 1) * count] for number in own]
        gates = torch.stack([F.linear(x, each[0], *each[2:3]) for each in groups], 2)
        gates = gates.transpose(0, 1) if batch_first and layer == 0 else gates
        weights = torch.stack([each[1] for each in groups])
        bias = (
            torch.stack([each[3] for each in groups])
            if has_biases
            else weights.new_zeros(weights.shape[:2])
        )
        initial = torch.stack([state[own.start : own.stop] for state in states])
        result, steps = (
            torch.ops.sce.recurrence(cell, gates, weights, bias, initial),
            gates.shape[0],
        )
        finals[0] += [result[steps - 1, :, 0], result[0, :, -1]][:directions]
        if cell == "lstm":
            finals[1] += result[steps].unbind(1)
        x = result[:steps].flatten(2)
    x = x.clone()  # No result shares its memory.
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, finals)


def _is_worth_a_loop(x: Tensor, states: list[Tensor], parameters: Any, *settings: Any) -> bool:
    _, _, dropout, trains, _, batch_first = settings
    loops, sequences, units = states[0].shape
    if (dropout and trains) or x.dtype not in _TYPES or units != states[-1].shape[2]:
        return False
    steps, weights = x.shape[int(batch_first)], parameters[1].numel()
    if isinstance(steps * sequences, torch.SymInt):
        return units <= _MOST_UNITS
    is_small = weights <= _MOST_WEIGHTS and weights * sequences <= _MOST_STEP_WORK
    return x.numel() > 0 and units <= _MOST_UNITS and (is_small or steps * loops > _MOST_UNROLLED)


RECURRENT: dict[Any, Callable[..., Any]] = {
    getattr(torch, cell): functools.partial(_layers, cell)
    for cell in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}
