"""Compiles each task on its standard input with torch.compile, and runs none. See warmers."""

import ctypes
import json
import logging
import signal
import sys
import time
from typing import Any

import torch
from torch._inductor.compile_fx import compile_fx
from torch._inductor.runtime.benchmarking import benchmarker

from sce_judge.gpu import bytes_at
from sce_judge.task import Task, TensorLayout

_PR_SET_PDEATHSIG = 1
_LARGEST_REAL_BYTES = 1 << 20

_log = logging.getLogger("sce_judge.warmer")


class _Compiled(BaseException):
    """Raised instead of running anything on the GPU."""


def _stop(*_: Any, **__: Any) -> None:
    raise _Compiled


def warm(task: Task, device: torch.device) -> None:
    anchor = torch.empty(_LARGEST_REAL_BYTES, dtype=torch.uint8, device=device)

    def stand_in(layout: TensorLayout) -> torch.Tensor:
        """Like the real one to the compiler, which reads no data, but a large one has no memory."""
        if layout.size_bytes <= _LARGEST_REAL_BYTES or device.type == "cpu":
            data = torch.empty(layout.size_bytes, dtype=torch.uint8, device=device)
        else:
            data = bytes_at(anchor.data_ptr(), layout.size_bytes, device)
        return layout.view(data.view(layout.dtype))

    def compile_only(graph: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Any:
        compile_fx(graph, inputs)
        return _stop

    instance = task.bind([stand_in(layout) for layout in task.inputs])
    try:
        with task.tf32.applied():
            # With `fullgraph`, nothing runs eagerly on the stand-ins.
            instance.forward(
                torch.compile(instance.model, backend=compile_only, fullgraph=True, dynamic=False)
            )
    except _Compiled:
        return
    finally:
        torch.compiler.reset()


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # It may be stopped when that comes.
    logging.basicConfig(format="%(asctime)s warmer: %(message)s")
    _log.setLevel(logging.INFO)
    device = torch.device("cuda", int(sys.argv[1]))
    torch.cuda.set_device(device)
    # To pad some matrix products the compiler times them, which needs the GPU to itself.
    benchmarker.benchmark = benchmarker.benchmark_gpu = _stop
    for line in sys.stdin:
        began_s = time.perf_counter()
        try:
            task = Task(json.loads(line))
            warm(task, device)
            _log.info("%s: %.2f s", task.name, time.perf_counter() - began_s)
        except Exception:
            _log.warning("%s failed", line.strip(), exc_info=True)


if __name__ == "__main__":
    main()
