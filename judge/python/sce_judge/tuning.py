"""How torch.compile's tuner times its choices for a baseline."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch

_CALLS = 9
_HEAD_START_CYCLES = 500_000


@contextmanager
def tuned_by_device_time(
    turn: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Iterator[None]:
    """Within it, each choice is timed in a `turn`, with a cold L2 and the host's work hidden.

    The tuner's own clock counts the wait for a busy host against cuBLAS and cuDNN, and it would
    then prefer kernels that the judge finds slower.
    """
    from torch._inductor.runtime.benchmarking import benchmarker  # It takes seconds to import.

    def benchmark(function: Callable[[], Any], *_: Any, **options: Any) -> Any:
        with turn():
            times_ms = _cold_times_ms(function)
        return times_ms if options.get("return_mode") == "all" else min(times_ms)

    with mock.patch.object(benchmarker, "benchmark_gpu", benchmark):
        yield


def _cold_times_ms(function: Callable[[], Any]) -> list[float]:
    l2_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    flush = torch.empty(l2_bytes // 2, dtype=torch.float32, device="cuda")
    function()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(_CALLS)]
    for start, end in events:
        flush.sum()
        torch.cuda._sleep(_HEAD_START_CYCLES)
        start.record()
        function()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in events]
