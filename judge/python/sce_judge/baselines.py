"""The ways of running a problem in PyTorch that a kernel is measured against."""

import functools
import logging
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch

from sce_judge.bench import Bench
from sce_judge.precision import CLASSES, Tf32
from sce_judge.timing import Stopwatch, loop_wall_ms
from sce_judge.trace import DecomposedAttention
from sce_judge.tuning import tuned_by_device_time
from sce_judge.verdict import first_line

T = TypeVar("T")

_log = logging.getLogger(__name__)


class Baseline:
    """Runs the problem's own module on the bench's inputs. A failure is recorded, not raised."""

    def __init__(self, bench: Bench, name: str, tf32: Tf32, in_class: bool = True) -> None:
        self.name, self.in_class = name, in_class
        self.times_ms: list[float] = []
        self.wall_ms = 0.0
        self.failure = ""
        self.can_witness = name.startswith("eager")  # Whether its results check a candidate's.
        self._bench, self._tf32 = bench, tf32
        self._mutated = bench.task.template.effects.mutated
        tensors = [t.clone() if i in self._mutated else t for i, t in enumerate(bench.inputs)]
        self._instance = bench.task.bind(tensors)
        self._model: Callable[..., Any] = self._instance.model
        self._stopwatch = Stopwatch(bench.device)

    def run(self, record: bool = True) -> list[torch.Tensor] | None:
        """The graph's outputs, valid until the next run; None if it failed."""
        if self.failure:
            return None
        try:
            outputs, time_ms, exposed = self._run_once()
            if exposed and record:  # It may have waited for an allocation, which is not its cost.
                outputs.clear()
                outputs, time_ms, _ = self._run_once()
        except Exception as error:
            self.failure, self.times_ms = first_line(error), []
            _log.warning(
                "%s: the baseline %s failed", self._bench.task.name, self.name, exc_info=True
            )
            return None
        if record:
            self.times_ms.append(time_ms)
        return outputs

    def time_loop(self) -> None:
        """Sets `wall_ms`. It must have run before."""
        call = functools.partial(self._model, *self._instance.arguments)

        def work() -> float:
            with self._instance.running():
                return loop_wall_ms(self._bench.device, call, statistics.median(self.times_ms))

        self._reset()
        self.wall_ms = self._in_setting(work)

    def close(self) -> None:
        """Frees what it holds beside its tensors."""

    def _run_once(self) -> tuple[list[torch.Tensor], float, bool]:
        self._reset()
        forward = functools.partial(self._instance.forward, self._model)
        return self._in_setting(lambda: self._stopwatch.time(forward))

    def _reset(self) -> None:
        inputs, instance = self._bench.inputs, self._instance
        for slot in instance.effects.rebound:  # What it holds now may be a view of an input.
            instance.slots[slot].fill(instance.model, instance.tensors[slot])
        for slot in self._mutated:
            instance.tensors[slot].copy_(inputs[slot])

    def _in_setting(self, work: Callable[[], T]) -> T:
        with self._tf32.applied():
            return work()


class _Compiled(Baseline):
    def __init__(self, bench: Bench, name: str, tf32: Tf32, mode: str | None = None) -> None:
        super().__init__(bench, name, tf32)
        self._model = torch.compile(self._instance.model, dynamic=False, mode=mode)

    def close(self) -> None:
        torch.compiler.reset()


class _Graphed(Baseline):
    """Replays torch.compile's kernels as a CUDA graph, as its mode reduce-overhead does."""

    def __init__(self, bench: Bench, name: str, compiled: _Compiled) -> None:
        super().__init__(bench, name, compiled._tf32)
        self._instance, self._compiled, self._model = compiled._instance, compiled, self._replay
        self._graph: torch.cuda.CUDAGraph | None = None

    def _replay(self, *arguments: Any) -> Any:
        if self._graph is None:
            self._compiled._model(*arguments)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._returned = self._compiled._model(*arguments)
        self._graph.replay()
        return self._returned


class _Tuned(_Compiled):
    def _in_setting(self, work: Callable[[], T]) -> T:
        with tuned_by_device_time():
            return super()._in_setting(work)


class _Frozen(Baseline):
    """Inductor's freezing, which takes the weights of its first call for constants."""

    def __init__(self, bench: Bench, name: str, tf32: Tf32) -> None:
        super().__init__(bench, name, tf32)
        self._model = torch.compile(self._instance.model, dynamic=False, options={"freezing": True})

    def _in_setting(self, work: Callable[[], T]) -> T:
        with torch._inductor.config.patch(freezing=True):  # Capturing looks at it too.
            return super()._in_setting(work)


class _Decomposed(Baseline):
    def _in_setting(self, work: Callable[[], T]) -> T:
        with DecomposedAttention():
            return super()._in_setting(work)


class _CudnnBenchmark(Baseline):
    """Has a thread of its own. cuDNN's plans are cached by thread and not by this flag, so in one
    thread whichever baseline ran first would choose for both."""

    _thread: ThreadPoolExecutor | None = None

    def _in_setting(self, work: Callable[[], T]) -> T:
        self._thread = self._thread or ThreadPoolExecutor(1)
        before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
        try:
            return self._thread.submit(self._in_thread, work).result()
        finally:
            torch.backends.cudnn.benchmark = before

    def _in_thread(self, work: Callable[[], T]) -> T:
        if self._bench.device.torch_device.type == "cuda":
            torch.cuda.set_device(self._bench.device.torch_device)
        return super()._in_setting(work)

    def close(self) -> None:
        if self._thread is not None:
            self._thread.shutdown()


class _Training(Baseline):
    """The untouched model's own forward or backward pass, on a draw of its own."""

    def __init__(self, bench: Bench, name: str, tf32: Tf32, in_class: bool = True) -> None:
        super().__init__(bench, name, tf32, in_class)
        assert bench.task.training is not None
        self.can_witness = False
        self._step = bench.task.training.pytorch_step(bench.device.torch_device, name == "compile")

    def close(self) -> None:
        torch.compiler.reset()

    def _run_once(self) -> tuple[list[torch.Tensor], float, bool]:
        return self._in_setting(lambda: self._stopwatch.time(self._step()))


def _inference_baselines(bench: Bench) -> list[Baseline]:
    task = bench.task
    baselines: list[Baseline] = []
    if any(task.trace.calls("convolution".__eq__)):
        baselines.append(_CudnnBenchmark(bench, "cudnn_benchmark", task.tf32))
    if task.trace.has_attention:
        baselines.append(_Decomposed(bench, "decomposed", task.tf32))
    baselines.append(compiled := _Compiled(bench, "compile", task.tf32))
    if task.trace.is_deep and not task.template.effects.rebound:
        baselines.append(_Graphed(bench, "compile_graphed", compiled))
    if task.frozen_weights:
        baselines.append(_Frozen(bench, "compile_freezing", task.tf32))
    if task.compile_mode:
        baselines.append(_Tuned(bench, "compile_tuned", task.tf32, task.compile_mode))
    return baselines


@contextmanager
def baselines_for(bench: Bench, only_eager: bool = False) -> Iterator[list[Baseline]]:
    """Eager with PyTorch's default flags comes first. None repeats another."""
    task, default = bench.task, CLASSES["torch"]
    # Eager's convolutions round to TF32, which the strict class does not allow.
    too_loose = task.has_convolution and not task.tf32.convolution
    kind = _Training if task.training else Baseline
    baselines = [kind(bench, "eager", default, in_class=not too_loose)]
    if too_loose:
        baselines.append(kind(bench, "eager_strict", task.tf32))
    elif task.has_matmul and task.tf32.matmul:
        baselines.append(kind(bench, "eager_tf32", task.tf32))
    if task.training:
        baselines.append(Baseline(bench, "eager_pass", task.tf32, in_class=False))
        baselines.append(_Training(bench, "compile", task.tf32))
    else:
        baselines += _inference_baselines(bench)
    if only_eager:
        baselines = [baseline for baseline in baselines if baseline.name.startswith("eager")]
    with ExitStack() as stack:
        for baseline in baselines:
            stack.callback(baseline.close)
        yield baselines
