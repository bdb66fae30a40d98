"""Compiles each task on its standard input with torch.compile. See warmers."""

import ctypes
import gc
import json
import logging
import signal
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._inductor.compile_fx import compile_fx
from torch._inductor.runtime.benchmarking import benchmarker

from sce_judge.gpu import bytes_at
from sce_judge.task import Task, TensorLayout
from sce_judge.tuning import tuned_by_device_time
from sce_judge.warmers import Board

_PR_SET_PDEATHSIG = 1
_LARGEST_REAL_BYTES = 1 << 20
_LARGEST_TUNED_SHARE = 1 / 40  # Of the card, which the judge and all warmers share.

_log = logging.getLogger("sce_judge.warmer")


class _Compiled(BaseException):
    """Raised instead of running anything on the GPU."""


class _MustTime(BaseException):
    """The compiler wants to time something before it goes on."""


def _stop(*_: Any, **__: Any) -> None:
    raise _Compiled


def _refuse_to_time(*_: Any, **__: Any) -> None:
    raise _MustTime


def warm(task: Task, device: torch.device) -> bool:
    """Runs nothing. Says whether that was enough."""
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
        # To pad some matrix products the compiler times them, which needs the GPU to itself.
        with (
            task.tf32.applied(),
            mock.patch.multiple(
                benchmarker, benchmark=_refuse_to_time, benchmark_gpu=_refuse_to_time
            ),
        ):
            # With `fullgraph`, nothing runs eagerly on the stand-ins.
            instance.forward(
                torch.compile(instance.model, backend=compile_only, fullgraph=True, dynamic=False)
            )
    except _Compiled:
        pass
    except _MustTime:
        return False
    finally:
        torch.compiler.reset()
    return True


def tune(task: Task, device: torch.device, board: Board) -> None:
    """Runs the task, also in any mode that its file names. It times only in its own turn."""
    try:
        if task.training:
            with task.tf32.applied(), tuned_by_device_time(board.turn):
                task.training.pytorch_step(device, compiles=True)()()
            return
        with board.turn():
            instance = task.bind(task.instantiate(device, seed=0).tensors)
        with task.tf32.applied(), tuned_by_device_time(board.turn):
            for mode in dict.fromkeys((None, task.compile_mode)):
                instance.forward(torch.compile(instance.model, dynamic=False, mode=mode))
    finally:
        torch.compiler.reset()


def fill_caches(task: Task, device: torch.device, board: Board, largest_bytes: float) -> None:
    """Whatever is left to the judge of a deep program holds all other problems up for minutes."""
    fits = sum(layout.size_bytes for layout in task.inputs + task.outputs) <= largest_bytes
    if (
        task.training
        or (task.compile_mode and fits)
        or (not warm(task, device) and task.trace.is_deep and fits)
    ):
        tune(task, device, board)
        gc.collect()
        torch.cuda.empty_cache()


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # It may be stopped when that comes.
    logging.basicConfig(format="%(asctime)s warmer: %(message)s")
    _log.setLevel(logging.INFO)
    device = torch.device("cuda", int(sys.argv[1]))
    torch.cuda.set_device(device)
    largest_bytes = _LARGEST_TUNED_SHARE * torch.cuda.get_device_properties(device).total_memory
    board = Board(Path(sys.argv[2]))
    for line in sys.stdin:
        if not board.claim(fields := json.loads(line)):
            continue
        began_s = time.perf_counter()
        try:
            task = Task(fields)
            fill_caches(task, device, board, largest_bytes)
            _log.info("%s: %.2f s", task.name, time.perf_counter() - began_s)
        except Exception:
            _log.warning("%s failed", line.strip(), exc_info=True)
        board.finish(fields)


if __name__ == "__main__":
    main()
