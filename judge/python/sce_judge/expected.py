"""The right answers for one draw of the inputs."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

import torch

from sce_judge.arithmetic import Exact, OwnTypes, Perturbed, RangeWatch
from sce_judge.kernels import Piece
from sce_judge.noise import replaying
from sce_judge.parts import Part
from sce_judge.stepwise import evaluator_for
from sce_judge.task import Task
from sce_judge.trace import Trace, size_of, value_of

T = TypeVar("T")
Pieces = Callable[[], Iterator[Piece]]

# A large program has so many elements that one perturbed evaluation is as good as many.
_MOST_PERTURBED, _PERTURBED_ELEMENTS = 16, 1 << 31

_log = logging.getLogger(__name__)


class Expected:
    """Computes nothing until asked, and is valid while the inputs stay as they are."""

    def __init__(
        self,
        task: Task,
        inputs: list[torch.Tensor],
        seed: int = 0,
        trace: Trace | Part | None = None,
    ) -> None:
        """`trace` takes the place of the task's own."""
        self._task, self._inputs, self._seed = task, inputs, seed
        self._trace = trace or task.trace
        self._default_dtype = task.problem.scope.default_dtype
        self._slice_by(task.trace.slice_elements)

    @property
    def notes(self) -> list[str]:
        return [
            f"the reference is in the problem's own type for {name}, which has no float64 form"
            for name in sorted(self._exact.narrowed)
        ]

    def using(self, output: int, use: Callable[[Pieces], T]) -> T:
        """Calls `use` with the float64 reference, again in thinner slices if memory runs out."""
        try:
            return use(lambda: self._reference.pieces(output))
        except (torch.OutOfMemoryError, MemoryError):
            if self._slice_elements < self._task.trace.slice_elements:
                raise
        _log.warning("%s: out of memory; slicing the reference more thinly", self._task.name)
        self._slice_by(self._slice_elements // 16)
        return self.using(output, use)

    @cached_property
    def own(self) -> list[torch.Tensor]:
        """PyTorch's result in the task's class, whose error may widen the limit."""
        is_like_eager = self._trace is self._task.trace and not self._task.limit_is_tf32
        return self.eager() if is_like_eager else self.traced

    def eager(self) -> list[torch.Tensor]:
        with self._task.tf32.applied(), replaying(self._task.trace.noise):
            return self._task.template.call(self._inputs)

    @cached_property
    def traced(self) -> list[torch.Tensor]:
        """The traced operators' result, in their own types."""
        arithmetic = OwnTypes(self._task.tf32, self._default_dtype)
        evaluator = evaluator_for(self._trace, self._inputs, arithmetic, self._slice_elements)
        return [evaluator.output(i) for i in range(len(self._trace.outputs))]

    def perturbed(self, output: int) -> Iterator[torch.Tensor]:
        """Results that honest kernels might give, one after another."""
        task, layout = self._task, value_of(self._trace.outputs[output])
        device = self._inputs[0].device if self._inputs else torch.device("cpu")
        elements = sum(map(size_of, self._trace.calls())) or 1
        generator = torch.Generator(device).manual_seed(self._seed)
        arithmetic = Perturbed(task.tf32, self._default_dtype, generator)
        sample = torch.empty(layout.shape, dtype=layout.dtype, device=device)
        for _ in range(min(max(_PERTURBED_ELEMENTS // elements, 1), _MOST_PERTURBED)):
            evaluator = evaluator_for(self._trace, self._inputs, arithmetic, self._slice_elements)
            for piece in evaluator.pieces(output):
                piece.of(sample).copy_(piece.values)
            yield sample

    def is_out_of_range(self, output: int) -> bool:
        watch = RangeWatch(self._default_dtype)
        for _ in evaluator_for(self._trace, self._inputs, watch, self._slice_elements).pieces(
            output
        ):
            pass
        return watch.exceeded

    def _slice_by(self, elements: int) -> None:
        self._slice_elements, self._exact = elements, Exact(self._default_dtype, 2 * elements)
        self._reference = evaluator_for(self._trace, self._inputs, self._exact, elements)
