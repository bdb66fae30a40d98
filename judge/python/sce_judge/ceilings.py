"""Measures the most that a GPU moves and computes in a second."""

from collections.abc import Callable
from typing import Any

import torch

from sce_judge import kernels
from sce_judge.gpu import Gpu
from sce_judge.precision import CLASSES
from sce_judge.timing import Stopwatch

_CALLS = 4


def describe(gpu: Gpu) -> dict[str, Any]:
    """As DeviceInfo in judge/judge.h."""
    ceilings = _bandwidths(gpu)
    torch.cuda.empty_cache()  # Or cuBLAS's lasting workspace would hold all of that memory.
    torch.ones(8, 8, device=gpu.torch_device).matrix_power(2)
    ceilings |= _arithmetic(gpu) | {"peak_bytes_per_s": gpu.peak_bytes_per_s}
    return gpu.attributes | {
        "name": gpu.name,
        "sm": gpu.sm,
        "memory_bytes": gpu.memory_bytes,
        "torch_version": str(torch.__version__),
        "ceilings": ceilings,
    }


def _best_rate(gpu: Gpu, work: float, function: Callable[[], Any]) -> float:
    stopwatch = Stopwatch(gpu)
    return 1e3 * work / min(stopwatch.time(function)[1] for _ in range(_CALLS))


def _bandwidths(gpu: Gpu) -> dict[str, float]:
    size_bytes = min(2 << 30, gpu.largest_arena_bytes // 8) // 8192 * 8192
    whole = torch.rand(size_bytes // 4, device=gpu.torch_device)
    source, target = whole.chunk(2)
    reads = (whole.sum, lambda: kernels.checksum(gpu, whole.view(torch.uint8), 0))
    copies = (lambda: target.copy_(source), lambda: torch.neg(source, out=target))
    return {
        "read_bytes_per_s": max(_best_rate(gpu, size_bytes, read) for read in reads),
        "copy_bytes_per_s": max(_best_rate(gpu, size_bytes, copy) for copy in copies),
        "write_bytes_per_s": _best_rate(gpu, size_bytes, lambda: whole.fill_(1.5)),
    }


def _arithmetic(gpu: Gpu) -> dict[str, float]:
    def rate(size: int, dtype: torch.dtype, precision: str) -> float:
        # Random operands: zeros draw less power, and so run at a higher clock.
        a, b = torch.randn(2, size, size, dtype=dtype, device=gpu.torch_device)
        with CLASSES[precision].applied():
            return _best_rate(gpu, 2 * size**3, lambda: a @ b.T)

    return {
        "fp32_flops_per_s": rate(4096, torch.float32, "strict"),
        "tf32_flops_per_s": rate(8192, torch.float32, "tf32"),
        "fp16_flops_per_s": rate(8192, torch.float16, "strict"),
    }
