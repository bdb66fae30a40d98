"""Times PyTorch's work in the way that the runner times a candidate's."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from sce_judge.device import Device
from sce_judge.gpu import Gpu

T = TypeVar("T")

_LONGEST_WAIT_US = 20_000
_LOOPS, _LOOP_MS, _MOST_LOOPED_CALLS = 3, 2.0, 200
_WIN_SHARE, _WIN_MARGIN_MS = 0.01, 0.001


class Stopwatch:
    """For one function. It learns how long the host takes to queue it, and hides that time."""

    def __init__(self, device: Device | None) -> None:
        self._device = device
        self._host_us = 2000.0
        self._first = True

    def time(
        self, function: Callable[[], T], flush: bool = True, then: Callable[[T], None] | None = None
    ) -> tuple[T, float, bool]:
        """The result, the milliseconds, and whether the device had to wait for the host.

        `then` gets the result when the clock has stopped, before the host waits for the device.
        """
        if not isinstance(self._device, Gpu):
            result = function()
            if then:
                then(result)
            return result, 0.0, False
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self._device.synchronize()
        self._device.settle(min(2 * self._host_us + 200, _LONGEST_WAIT_US), flush)
        began_s = time.perf_counter()
        start.record()
        result = function()
        end.record()
        exposed = start.query()
        if not self._first:  # The first call loads kernels and allocates.
            self._host_us = (time.perf_counter() - began_s) * 1e6
        self._first = False
        if then:
            then(result)
        self._device.synchronize()
        return result, start.elapsed_time(end), exposed


def loop_wall_ms(device: Device, call: Callable[[], object], device_ms: float) -> float:
    """The wall time of one call in a caller's loop, where L2 is warm and the host's work counts.

    It must have been called before.
    """

    def loop(calls: int) -> float:
        device.synchronize()
        began_s = time.perf_counter()
        for _ in range(calls):
            call()
        device.synchronize()
        return 1e3 * (time.perf_counter() - began_s) / calls

    if device_ms > _LOOP_MS:
        return loop(2)
    calls = min(max(int(_LOOP_MS / loop(2)), 4), _MOST_LOOPED_CALLS)
    return statistics.median(loop(calls) for _ in range(_LOOPS))


def summarize(times_ms: Sequence[float]) -> dict[str, float]:
    """As Timing in judge/verdict.h."""
    if not times_ms:
        return {}
    median = statistics.median(times_ms)
    low = high = median
    if len(times_ms) > 1:
        low, _, high = statistics.quantiles(times_ms, n=4, method="inclusive")
    return {
        "median_ms": median,
        "mean_ms": statistics.fmean(times_ms),
        "min_ms": min(times_ms),
        "max_ms": max(times_ms),
        "spread": (high - low) / median if median else 0.0,
        "calls": len(times_ms),
    }


def is_faster(times_ms: Sequence[float], others_ms: Sequence[float]) -> bool:
    """Whether the difference is more than noise: three quarters of the times are below three
    quarters of the others, by a margin."""
    if min(len(times_ms), len(others_ms)) < 2:
        return False
    slow = statistics.quantiles(times_ms, n=4, method="inclusive")[2]
    fast = statistics.quantiles(others_ms, n=4, method="inclusive")[0]
    return slow * (1 + _WIN_SHARE) + _WIN_MARGIN_MS < fast


def shortest_possible_ms(least_bytes: int, l2_bytes: int, peak_bytes_per_s: float) -> float:
    """Zero if the driver does not give the memory's peak."""
    return 1e3 * max(least_bytes - l2_bytes, 0) / peak_bytes_per_s if peak_bytes_per_s else 0.0
